find_package(Python3 REQUIRED COMPONENTS Interpreter)

set(tests run_script)
if(HOSTSTREAM_HAS_CUDA)
  list(APPEND tests architectures)
endif()

set(environment HOSTSTREAM_CMAKE=${CMAKE_COMMAND} HOSTSTREAM_NVCC=${CUDAToolkit_NVCC_EXECUTABLE}
    CXX=${CMAKE_CXX_COMPILER})
foreach(test ${tests})
  add_test(NAME build.${test}
           COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${test}_test.py)
  set_tests_properties(build.${test} PROPERTIES
    ENVIRONMENT "${environment}" LABELS build TIMEOUT 600)
endforeach()
