# The checks need no CUDA, so their tests run everywhere.
add_library(hoststream_frames geometry.cpp)
add_library(hoststream::frames ALIAS hoststream_frames)
hoststream_own_target(hoststream_frames)
set_target_properties(hoststream_frames PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(hoststream_frames PRIVATE ..)
target_link_libraries(hoststream_frames PUBLIC hoststream::hoststream)

if(HOSTSTREAM_HAS_CUDA)
  target_sources(hoststream_frames PRIVATE copy.cpp frame_queue.cpp texture.cpp)
  target_link_libraries(hoststream_frames PRIVATE CUDA::cudart_static)
else()
  target_sources(hoststream_frames PRIVATE cuda_absent.cpp)
endif()
