# scripts/test-python runs the folders' python_*_test.py, which need the installed package.
enable_language(C)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
if(EXISTS ${PROJECT_SOURCE_DIR}/build-tools/bin/python)  # scripts/test puts NumPy there.
  set(Python3_EXECUTABLE ${PROJECT_SOURCE_DIR}/build-tools/bin/python)
endif()

function(hoststream_frozen_program target)
  hoststream_program(${target} ${ARGN})
  # Optimizing tests nothing here, and a later release may deprecate what a frozen file uses.
  target_compile_options(${target} PRIVATE -Wno-deprecated-declarations
    $<IF:$<COMPILE_LANGUAGE:CUDA>,-Xcompiler=-O0,-O0>)
endfunction()

function(hoststream_compatibility_test name)
  add_test(NAME cpu.compatibility.${name} COMMAND ${ARGN})
  set(environment HOSTSTREAM_BIN=$<TARGET_FILE_DIR:hoststream_compatibility>
      HOSTSTREAM_SOURCE=${PROJECT_SOURCE_DIR} HOSTSTREAM_BUILD=${PROJECT_BINARY_DIR}
      HOSTSTREAM_CMAKE=${CMAKE_COMMAND} CXX=${CMAKE_CXX_COMPILER})
  if(HOSTSTREAM_HAS_CUDA)
    list(APPEND environment CUDAToolkit_ROOT=${CUDAToolkit_BIN_DIR}/..)
  endif()
  set_tests_properties(cpu.compatibility.${name} PROPERTIES
    ENVIRONMENT "${environment}" LABELS cpu TIMEOUT 300)
endfunction()

set(python ${Python3_EXECUTABLE} -B)
set(here ${CMAKE_CURRENT_SOURCE_DIR})

hoststream_frozen_program(hoststream_compatibility
  main.cpp 1.0/values.cpp 1.0/channel.cpp 1.0/writer.cpp 1.0/feed.cpp 1.0/sinks.cpp
  1.1/listeners.cpp 1.1/log.cpp 1.1/nats.cpp 1.1/records.cpp 1.1/relaxed.cpp 1.1/resident.cpp
  1.1/tap.cpp)
target_link_libraries(hoststream_compatibility PRIVATE
  hoststream::frames hoststream::log hoststream::nats hoststream::npy hoststream::tap)
if(HOSTSTREAM_HAS_CUDA)
  target_sources(hoststream_compatibility PRIVATE 1.0/gpu.cu)
endif()
hoststream_compatibility_test(cpp hoststream_compatibility)

function(hoststream_frozen_c_test name target)
  hoststream_frozen_program(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wpedantic $<$<BOOL:${HOSTSTREAM_WERROR}>:-Werror>)
  hoststream_compatibility_test(${name} ${target})
endfunction()

hoststream_frozen_c_test(1.0.c hoststream_compatibility_c 1.0/c_abi.c 1.0/c_api.c)
hoststream_frozen_c_test(1.1.c hoststream_compatibility_c_1_1 1.1/c_api.c)
target_link_libraries(hoststream_compatibility_c_1_1 PRIVATE
  hoststream::log hoststream::nats hoststream::npy hoststream::tap)

hoststream_compatibility_test(1.0.cmake ${python} ${here}/1.0/cmake_test.py)
if(HOSTSTREAM_PROGRAMS)
  hoststream_frozen_program(hoststream_compatibility_record 1.0/record.cpp)
  target_link_libraries(hoststream_compatibility_record PRIVATE hoststream::npy)
  hoststream_compatibility_test(1.0.programs ${python} ${here}/1.0/programs_test.py)
  hoststream_compatibility_test(1.1.programs ${python} ${here}/1.1/programs_test.py)
  hoststream_compatibility_test(1.0.stored ${python} ${here}/1.0/stored_test.py)
  set_tests_properties(cpu.compatibility.1.0.stored PROPERTIES
    SKIP_REGULAR_EXPRESSION "No module named 'numpy'")
endif()
