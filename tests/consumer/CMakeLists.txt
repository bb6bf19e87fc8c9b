find_package(Python3 REQUIRED COMPONENTS Interpreter)

set(routes Subdirectory Fetched)
if(HOSTSTREAM_INSTALL)
  list(APPEND routes Installed)
endif()
set(nvcc)
if(HOSTSTREAM_HAS_CUDA)
  set(nvcc ${CMAKE_CUDA_COMPILER})
endif()

foreach(route ${routes})
  string(TOLOWER consumer.${route} test)
  add_test(NAME ${test}
           COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/consumer_test.py -v ${route})
  set(environment HOSTSTREAM_BUILD=${PROJECT_BINARY_DIR} HOSTSTREAM_CMAKE=${CMAKE_COMMAND}
      CXX=${CMAKE_CXX_COMPILER} CUDACXX=${nvcc})
  set_tests_properties(${test} PROPERTIES
    ENVIRONMENT "${environment}" LABELS consumer TIMEOUT 900 SKIP_REGULAR_EXPRESSION "no git clone")
endforeach()

if(HOSTSTREAM_PROGRAMS)
  add_test(NAME cpu.example_unit_test COMMAND example_unit_test)
  set_tests_properties(cpu.example_unit_test PROPERTIES LABELS cpu TIMEOUT 60)
endif()
