find_package(Threads REQUIRED)
find_package(Boost 1.71 CONFIG REQUIRED)

add_library(hoststream
  backend/cpu_device.cpp
  c_api/boundary.cpp
  c_api/callbacks.cpp
  c_api/channel.cpp
  c_api/feed.cpp
  c_api/host_kernel.cpp
  c_api/options.cpp
  channel/core_calls.cpp
  channel/core_threads.cpp
  channel/options.cpp
  channel/raw_channel.cpp
  channel/state.cpp
  channel/supervisor.cpp
  channel/watchdog.cpp
  delivery/fetcher.cpp
  delivery/leases.cpp
  delivery/poller.cpp
  delivery/subscribers.cpp
  feed/feed_core.cpp
  feed/raw_feed.cpp
  memory/blocks.cpp
  memory/feed_storage.cpp
  memory/pool.cpp
  memory/storage.cpp
  memory/tenant.cpp
  system/process.cpp
  system/readiness.cpp
  system/waiting.cpp)
add_library(hoststream::hoststream ALIAS hoststream)
hoststream_own_target(hoststream)
set_target_properties(hoststream PROPERTIES POSITION_INDEPENDENT_CODE ON)

target_compile_features(hoststream PUBLIC cxx_std_20)
target_include_directories(hoststream
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(hoststream PUBLIC Threads::Threads PRIVATE $<BUILD_INTERFACE:Boost::headers>)

if(HOSTSTREAM_HAS_CUDA)
  target_sources(hoststream PRIVATE backend/cuda_device.cpp backend/cuda_discovery.cpp)
  target_link_libraries(hoststream PRIVATE CUDA::cudart_static)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)  # It does not know C++20 for nvcc.
    target_compile_options(hoststream INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
  else()
    target_compile_features(hoststream INTERFACE cuda_std_20)
  endif()
else()
  target_sources(hoststream PRIVATE backend/cuda_absent.cpp)
endif()

# Built only for those who link it.
add_subdirectory(frames EXCLUDE_FROM_ALL)
