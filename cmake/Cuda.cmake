# Decides whether the CUDA backend is built (HOSTSTREAM_HAS_CUDA), against which CUDA runtime
# (HOSTSTREAM_CUDART), and for which GPUs.

set(HOSTSTREAM_HAS_CUDA OFF)
if(HOSTSTREAM_CUDA STREQUAL "AUTO")
  find_package(CUDAToolkit 12 QUIET)
  set(HOSTSTREAM_HAS_CUDA ${CUDAToolkit_FOUND})
  set(reason "no CUDA Toolkit 12 or later was found; put its nvcc on PATH to get the CUDA backend")
elseif(HOSTSTREAM_CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
  set(HOSTSTREAM_HAS_CUDA ON)
else()
  set(reason "HOSTSTREAM_CUDA is OFF")
endif()

if(NOT HOSTSTREAM_HAS_CUDA)
  message(STATUS "hoststream: building the CPU backend alone, because ${reason}")
  return()
endif()
message(STATUS "hoststream: building the CPU backend and the CUDA ${CUDAToolkit_VERSION} backend")

# Each copy of the runtime keeps its own last error, and `finish` looks there for the application's
# failed launch. So a shared library takes the shared runtime, unless it is told otherwise.
string(TOUPPER "${CMAKE_CUDA_RUNTIME_LIBRARY}" asked)
if(asked STREQUAL "SHARED" OR (BUILD_SHARED_LIBS AND NOT asked STREQUAL "STATIC"))
  set(HOSTSTREAM_CUDART CUDA::cudart)
else()
  set(HOSTSTREAM_CUDART CUDA::cudart_static)
endif()

# The core has no device code, and the tap calls nvcc itself, so only our own programs need the CUDA
# language.
if(NOT HOSTSTREAM_PROGRAMS AND NOT HOSTSTREAM_TESTS)
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "The CUDA compiler")
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  include(${CMAKE_CURRENT_LIST_DIR}/Architectures.cmake)
  hoststream_choose_architectures(architectures)
  set(CMAKE_CUDA_ARCHITECTURES "${architectures}" CACHE STRING "The GPUs to compile for")
endif()
enable_language(CUDA)
