add_executable(hoststream_nvrtc compile.cpp)
hoststream_own_target(hoststream_nvrtc)
target_link_libraries(hoststream_nvrtc PRIVATE CUDA::nvrtc CUDA::toolkit)

# With and without the bulk copy.
foreach(architecture sm_75 sm_90)
  add_test(NAME nvrtc.${architecture}
           COMMAND hoststream_nvrtc ${CMAKE_CURRENT_SOURCE_DIR}/kernel.cu -std=c++20
                   -arch=${architecture} -I${PROJECT_SOURCE_DIR}/include)
endforeach()
