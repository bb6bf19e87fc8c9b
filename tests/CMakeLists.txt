find_package(doctest CONFIG REQUIRED)

# Most of nvcc's time goes into the headers and into kernels that the files share, so they are
# compiled in a few bundles.
function(hoststream_bundle variable name)
  list(TRANSFORM ARGN REPLACE "(.+)" "#include \"\\1\"\n")
  string(JOIN "" content ${ARGN})
  file(CONFIGURE OUTPUT ${name}.cu CONTENT "${content}")
  set(${variable} ${${variable}} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu PARENT_SCOPE)
endfunction()

set(sources support/main.cpp channel/outcome_test.cpp frames/geometry_test.cpp
  races/c_api_test.cpp races/channel_test.cpp races/feed_test.cpp races/resident_test.cpp
  races/listeners_test.cpp listeners/listening_test.cpp
  runtime/canary_test.cpp runtime/lifecycle_test.cpp runtime/memory_test.cpp
  runtime/options_test.cpp runtime/packets_test.cpp
  runtime/threads_test.cpp sinks/nats_test.cpp sinks/npy_test.cpp tap/gathering_test.cpp)
set(advice bench/advice_test.cpp ${PROJECT_SOURCE_DIR}/bench/choice/advice.cpp)
set_source_files_properties(${advice} PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/bench)
list(APPEND sources ${advice})
hoststream_bundle(sources crowd channel/crowd_test.cu channel/reuse_test.cu)
hoststream_bundle(sources sizes channel/sizes_test.cu channel/property_test.cu)
hoststream_bundle(sources relaxed channel/relaxed_test.cu feed/carried_test.cu)
hoststream_bundle(sources channel
  channel/buffered_test.cu channel/delivery_test.cu channel/drop_test.cu channel/ending_test.cu
  channel/misuse_test.cu channel/process_test.cu channel/pull_test.cu channel/stall_test.cu)
hoststream_bundle(sources feed
  channel/message_test.cu feed/ending_test.cu feed/misuse_test.cu feed/reading_test.cu)
set(resident feed/timed_test.cu listeners/kernels_test.cu resident/slices_test.cu)
if(HOSTSTREAM_HAS_CUDA)
  list(APPEND resident gpu/contexts_test.cu gpu/resident_test.cu)
endif()
hoststream_bundle(sources resident ${resident})
set(endings endings/rule_test.cu)
if(HOSTSTREAM_HAS_CUDA)
  list(APPEND endings endings/gpu_test.cu)
endif()
hoststream_bundle(sources endings ${endings})
set(tap tap/sending_test.cu tap/blocks_test.cu tap/trees_test.cu)
if(HOSTSTREAM_HAS_CUDA)
  list(APPEND tap gpu/tap_test.cu)
endif()
hoststream_bundle(sources tap ${tap})
set(log log/entries_test.cu log/formats_test.cu)
if(HOSTSTREAM_HAS_CUDA)
  list(APPEND log gpu/log_test.cu)
endif()
hoststream_bundle(sources log ${log})
if(HOSTSTREAM_HAS_CUDA)
  hoststream_bundle(sources gpu
    gpu/feed_test.cu gpu/groups_test.cu gpu/hazards_test.cu gpu/streams_test.cu gpu/trap_test.cu)
  hoststream_bundle(sources kernels gpu/absent_threads_test.cu gpu/whole_warps_test.cu)
  hoststream_bundle(sources frames frames/copy_test.cu frames/queue_test.cu frames/sampling_test.cu)
  list(APPEND sources gpu/cold_kernel.cu gpu/libraries_test.cu gpu/per_thread_stream.cu gpu/record_types_test.cu)
  set_source_files_properties(gpu/record_types_test.cu PROPERTIES
    COMPILE_OPTIONS "--expt-relaxed-constexpr;--diag-suppress=20012")  # For Eigen.
  set_source_files_properties(gpu/per_thread_stream.cu PROPERTIES
    COMPILE_OPTIONS --default-stream=per-thread)
endif()

hoststream_program(hoststream_tests ${sources})
target_include_directories(hoststream_tests PRIVATE . ${PROJECT_SOURCE_DIR}/runtime)
target_link_libraries(hoststream_tests PRIVATE
  doctest::doctest hoststream::frames hoststream::log hoststream::nats hoststream::npy hoststream::tap)
if(HOSTSTREAM_HAS_CUDA)
  find_package(Eigen3 CONFIG REQUIRED)
  target_link_libraries(hoststream_tests PRIVATE Eigen3::Eigen)
endif()
# Optimizing doctest's expansions takes long and tests nothing.
target_compile_definitions(hoststream_tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
if(NOT HOSTSTREAM_SANITIZE)
  target_compile_options(hoststream_tests PRIVATE $<IF:$<COMPILE_LANGUAGE:CUDA>,-Xcompiler=-O1,-O1>)
endif()

set(shared_suites buffered crowd delivery drop ending endings feed-carried feed-ending feed-misuse
  feed-reading geometry memory messages misuse options process properties pull relaxed resident reuse
  sizes stalls)
set(cpu_suites ${shared_suites} advice cpu-only lifecycle npy outcome races threads)
set(cuda_suites ${shared_suites} gpu-contexts gpu-endings gpu-feeds gpu-frames gpu-groups gpu-hazards
  gpu-libraries gpu-records gpu-resident gpu-streams gpu-traps gpu-whole-warps)
foreach(backend cpu cuda)
  foreach(mode zerocopy batch)
    foreach(suite ${${backend}_suites})
      add_test(NAME ${backend}.${mode}.${suite}
               COMMAND hoststream_tests --backend=${backend} --mode=${mode} --test-suite=${suite})
      set_tests_properties(${backend}.${mode}.${suite} PROPERTIES
        SKIP_RETURN_CODE 77 LABELS ${backend} FAIL_REGULAR_EXPRESSION "test cases: +0 ")
    endforeach()
  endforeach()
endforeach()
# Taps and logs have no choice of mode, so their suites run once.
foreach(name cpu.tap cuda.tap cuda.gpu-tap cpu.log cuda.log cuda.gpu-log)
  string(REPLACE . ";" parts ${name})
  list(POP_FRONT parts backend suite)
  add_test(NAME ${name} COMMAND hoststream_tests --backend=${backend} --test-suite=${suite})
  set_tests_properties(${name} PROPERTIES
    SKIP_RETURN_CODE 77 LABELS ${backend} FAIL_REGULAR_EXPRESSION "test cases: +0 ")
endforeach()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME layers COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/runtime/layers_test.py)
if(NOT HOSTSTREAM_SANITIZE)
  add_test(NAME log_compiling
           COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/log/compiling_test.py)
  set_tests_properties(log_compiling PROPERTIES
    ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CUDACXX=${CMAKE_CUDA_COMPILER}")
endif()
if(HOSTSTREAM_HAS_CUDA)
  list(GET CUDAToolkit_INCLUDE_DIRS 0 toolkit_headers)
  add_test(NAME launch_errors COMMAND ${Python3_EXECUTABLE} -B
    ${CMAKE_CURRENT_SOURCE_DIR}/runtime/launch_errors_test.py ${toolkit_headers})
endif()

if(HOSTSTREAM_HAS_CUDA AND TARGET CUDA::nvrtc)
  add_subdirectory(nvrtc)
endif()

add_subdirectory(c_api)
add_subdirectory(api)
include(${PROJECT_SOURCE_DIR}/cmake/Mutants.cmake)
if(NOT HOSTSTREAM_SANITIZE)
  add_subdirectory(model)
endif()
if(HOSTSTREAM_PROGRAMS)
  add_subdirectory(programs)
  add_subdirectory(soak)
  add_subdirectory(anomaly)
  if(HOSTSTREAM_HAS_CUDA)
    add_subdirectory(random)
  endif()
endif()
if(HOSTSTREAM_PROGRAMS AND NOT HOSTSTREAM_SANITIZE)
  add_subdirectory(build)
endif()
if(NOT HOSTSTREAM_SANITIZE)
  add_subdirectory(consumer)
  add_subdirectory(headers)
endif()
if(HOSTSTREAM_HAS_CUDA)
  add_subdirectory(machine_code)
  add_subdirectory(profiler)
endif()
