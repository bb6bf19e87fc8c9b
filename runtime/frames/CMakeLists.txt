# The checks need no CUDA, so their tests run everywhere.
hoststream_optional_library(frames geometry.cpp)

if(HOSTSTREAM_HAS_CUDA)
  target_sources(hoststream_frames PRIVATE copy.cpp frame_queue.cpp texture.cpp)
  target_link_libraries(hoststream_frames PRIVATE ${HOSTSTREAM_CUDART} ${CMAKE_DL_LIBS})
else()
  target_sources(hoststream_frames PRIVATE cuda_absent.cpp)
endif()
