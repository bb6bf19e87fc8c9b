# The checks need no CUDA, so their tests run everywhere.
add_library(hoststream_frames geometry.cpp)
add_library(hoststream::frames ALIAS hoststream_frames)
hoststream_library(hoststream_frames)
set_target_properties(hoststream_frames PROPERTIES EXPORT_NAME frames)
if(NOT HOSTSTREAM_INSTALL)  # Then it is built only for those who link it.
  set_target_properties(hoststream_frames PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
target_include_directories(hoststream_frames PRIVATE ..)
target_link_libraries(hoststream_frames PUBLIC hoststream::hoststream)

if(HOSTSTREAM_HAS_CUDA)
  target_sources(hoststream_frames PRIVATE copy.cpp frame_queue.cpp texture.cpp)
  target_link_libraries(hoststream_frames PRIVATE ${HOSTSTREAM_CUDART} ${CMAKE_DL_LIBS})
else()
  target_sources(hoststream_frames PRIVATE cuda_absent.cpp)
endif()
