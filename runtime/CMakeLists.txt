find_package(Threads REQUIRED)
find_package(Boost 1.71 CONFIG REQUIRED)

add_library(hoststream
  backend/cpu_device.cpp
  c_api/boundary.cpp
  c_api/callbacks.cpp
  c_api/channel.cpp
  c_api/feed.cpp
  c_api/host_kernel.cpp
  c_api/listener.cpp
  c_api/options.cpp
  c_api/resident.cpp
  c_api/sink.cpp
  channel/batch_source.cpp
  channel/conclusion.cpp
  channel/config.cpp
  channel/diagnosis.cpp
  channel/drain.cpp
  channel/holding.cpp
  channel/leases.cpp
  channel/poller.cpp
  channel/poller_thread.cpp
  channel/port.cpp
  channel/raw_channel.cpp
  channel/storage.cpp
  channel/subscribers.cpp
  channel/zero_copy_source.cpp
  feed/port.cpp
  feed/raw_feed.cpp
  feed/storage.cpp
  feed/writing.cpp
  host_kernel/host_kernel.cpp
  lifecycle/canary.cpp
  lifecycle/core.cpp
  lifecycle/crew.cpp
  lifecycle/ending.cpp
  lifecycle/lifecycle.cpp
  lifecycle/supervisor.cpp
  lifecycle/waits.cpp
  lifecycle/watchdog.cpp
  listeners/fanout.cpp
  listeners/listener_thread.cpp
  listeners/listening.cpp
  listeners/queue.cpp
  managed/dispatched.cpp managed/managed.cpp
  memory/blocks.cpp
  memory/controls.cpp
  memory/pool.cpp
  memory/storage.cpp
  resident/raw_resident.cpp
  resident/slicer.cpp
  system/arguments.cpp
  system/caller.cpp
  system/description.cpp
  system/exit.cpp
  system/memory_limit.cpp
  system/process.cpp
  system/readiness.cpp
  system/waiting.cpp
  threads/monitor.cpp
  threads/scanner.cpp)
add_library(hoststream::hoststream ALIAS hoststream)
hoststream_library(hoststream)

target_compile_features(hoststream PUBLIC cxx_std_20)
hoststream_require_cuda_20(hoststream)
target_include_directories(hoststream
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(hoststream PUBLIC Threads::Threads PRIVATE $<BUILD_INTERFACE:Boost::headers>)

if(HOSTSTREAM_HAS_CUDA)
  target_sources(hoststream PRIVATE
    backend/cuda_context.cpp backend/cuda_device.cpp backend/cuda_discovery.cpp backend/cuda_launches.cpp)
  target_link_libraries(hoststream PRIVATE ${HOSTSTREAM_CUDART} ${CMAKE_DL_LIBS})
  if(BUILD_SHARED_LIBS AND HOSTSTREAM_CUDART STREQUAL "CUDA::cudart")
    # This comes before the static runtime that CMake adds to a CUDA program, and so replaces it.
    target_link_libraries(hoststream INTERFACE $<LINK_ONLY:CUDA::cudart>)
  endif()
else()
  target_sources(hoststream PRIVATE backend/cuda_absent.cpp)
  target_compile_definitions(hoststream PRIVATE NVTX_DISABLE)
endif()

# The same library for those who use only hoststream.h and the device headers. It does not raise
# their standard to C++20.
add_library(hoststream_c_api INTERFACE)
add_library(hoststream::c_api ALIAS hoststream_c_api)
set_target_properties(hoststream_c_api PROPERTIES EXPORT_NAME c_api)
target_include_directories(hoststream_c_api INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(hoststream_c_api INTERFACE $<LINK_ONLY:hoststream>)

add_subdirectory(frames)
add_subdirectory(log)
add_subdirectory(sinks)
add_subdirectory(tap)
