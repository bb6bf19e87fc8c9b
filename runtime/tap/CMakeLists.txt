hoststream_optional_library(tap
  cpu_launcher.cpp fetcher.cpp raw_tap.cpp source.cpp strided.cpp tree_plan.cpp ../c_api/tap.cpp)
target_link_libraries(hoststream_tap PRIVATE $<BUILD_INTERFACE:Boost::headers>)

if(NOT HOSTSTREAM_HAS_CUDA)
  target_sources(hoststream_tap PRIVATE cuda_absent.cpp)
  target_compile_definitions(hoststream_tap PRIVATE NVTX_DISABLE)
  return()
endif()

# nvcc is called directly, so that a project which links the tap need not enable the CUDA language.
include(${PROJECT_SOURCE_DIR}/cmake/Architectures.cmake)
hoststream_library_architectures(architectures)
# Any GPU that the compiler knows, or a later one, can load the PTX for the oldest.
hoststream_supported_architectures(supported)
list(GET supported 0 oldest)
list(TRANSFORM architectures REPLACE "(.+)" "-gencode=arch=compute_\\1,code=sm_\\1")
set(host_compiler $ENV{CUDAHOSTCXX} ${CMAKE_CUDA_HOST_COMPILER})
list(TRANSFORM host_compiler PREPEND -ccbin=)
list(POP_BACK host_compiler host_flag)

set(kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels.o)
add_custom_command(OUTPUT ${kernels}
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -c ${host_flag} -Xcompiler=-fPIC
          -Xfatbin=-compress-all
          ${architectures} -gencode=arch=compute_${oldest},code=compute_${oldest}
          -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/runtime
          -MD -MF ${kernels}.d ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu -o ${kernels}
  DEPENDS kernels.cu DEPFILE ${kernels}.d VERBATIM)
target_sources(hoststream_tap PRIVATE cuda_launcher.cpp ${kernels})
target_link_libraries(hoststream_tap PRIVATE ${HOSTSTREAM_CUDART} ${CMAKE_DL_LIBS})
