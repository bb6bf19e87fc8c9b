cmake_minimum_required(VERSION 3.22)

file(STRINGS include/hoststream/version.hpp version REGEX "define HOSTSTREAM_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(hoststream VERSION ${version} LANGUAGES CXX
        DESCRIPTION "Results from a CUDA kernel while it runs")

set(HOSTSTREAM_CUDA AUTO CACHE STRING "Build the CUDA backend: ON, OFF or AUTO")
set(HOSTSTREAM_SANITIZE "" CACHE STRING "Sanitizers for a CPU-only build, as for -fsanitize=")
option(HOSTSTREAM_PROGRAMS "Build the programs and examples" ${PROJECT_IS_TOP_LEVEL})
option(HOSTSTREAM_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(HOSTSTREAM_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

include(cmake/Cuda.cmake)
include(cmake/Targets.cmake)

add_subdirectory(runtime)
if(HOSTSTREAM_PROGRAMS)
  add_subdirectory(apps)
  add_subdirectory(bench)
endif()
if(HOSTSTREAM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
