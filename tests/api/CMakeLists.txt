# Uses the documented names and flags as a program would, and reads what 1.0 has stored.
# scripts/test-python runs python_*_test.py, which need the installed package.
enable_language(C)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
if(EXISTS ${PROJECT_SOURCE_DIR}/build-tools/bin/python)  # scripts/test puts NumPy there.
  set(Python3_EXECUTABLE ${PROJECT_SOURCE_DIR}/build-tools/bin/python)
endif()

function(hoststream_api_program target)
  hoststream_program(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)  # Each file stands for a program.
  target_compile_options(${target} PRIVATE $<IF:$<COMPILE_LANGUAGE:CUDA>,-Xcompiler=-O0,-O0>)
  target_link_libraries(${target} PRIVATE
    hoststream::frames hoststream::log hoststream::nats hoststream::npy hoststream::tap)
endfunction()

function(hoststream_api_test name)
  add_test(NAME cpu.api.${name} COMMAND ${ARGN})
  set(environment HOSTSTREAM_BIN=$<TARGET_FILE_DIR:hoststream_api>
      HOSTSTREAM_SOURCE=${PROJECT_SOURCE_DIR} HOSTSTREAM_BUILD=${PROJECT_BINARY_DIR}
      HOSTSTREAM_CMAKE=${CMAKE_COMMAND} CXX=${CMAKE_CXX_COMPILER})
  if(HOSTSTREAM_HAS_CUDA)
    list(APPEND environment CUDAToolkit_ROOT=${CUDAToolkit_BIN_DIR}/..)
  endif()
  set_tests_properties(cpu.api.${name} PROPERTIES ENVIRONMENT "${environment}" LABELS cpu TIMEOUT 300)
endfunction()

hoststream_api_program(hoststream_api main.cpp channel.cpp feed.cpp listeners.cpp log.cpp nats.cpp
  records.cpp relaxed.cpp resident.cpp sinks.cpp tap.cpp values.cpp writer.cpp)
if(HOSTSTREAM_HAS_CUDA)
  target_sources(hoststream_api PRIVATE gpu.cu)
endif()
hoststream_api_test(cpp hoststream_api)

foreach(name c_channels c_extras)
  hoststream_api_program(hoststream_api_${name} ${name}.c)
  set_target_properties(hoststream_api_${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_compile_options(hoststream_api_${name} PRIVATE
    -Wall -Wextra -Wpedantic $<$<BOOL:${HOSTSTREAM_WERROR}>:-Werror>)
  hoststream_api_test(${name} hoststream_api_${name})
endforeach()

set(python ${Python3_EXECUTABLE} -B)
hoststream_api_test(cmake ${python} ${CMAKE_CURRENT_SOURCE_DIR}/cmake_test.py)
if(HOSTSTREAM_PROGRAMS)
  hoststream_api_program(hoststream_api_record record.cpp)
  foreach(name programs flags stored)
    hoststream_api_test(${name} ${python} ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py)
  endforeach()
  set_tests_properties(cpu.api.stored PROPERTIES SKIP_REGULAR_EXPRESSION "No module named 'numpy'")
endif()
