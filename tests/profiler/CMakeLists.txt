add_library(hoststream_recorder SHARED recorder.cpp)
hoststream_own_target(hoststream_recorder)
target_compile_features(hoststream_recorder PUBLIC cxx_std_20)
target_include_directories(hoststream_recorder SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

hoststream_program(hoststream_ranges ranges.cpp)
target_link_libraries(hoststream_ranges PRIVATE hoststream_recorder)
add_test(NAME cpu.nvtx-ranges COMMAND hoststream_ranges)
set_tests_properties(cpu.nvtx-ranges PROPERTIES LABELS cpu TIMEOUT 60
  ENVIRONMENT NVTX_INJECTION64_PATH=$<TARGET_FILE:hoststream_recorder>)
