hoststream_optional_library(npy npy.cpp ../c_api/npy.cpp)

set(has_nats OFF)
if(HOSTSTREAM_NATS)
  set(need QUIET)
  if(NOT HOSTSTREAM_NATS STREQUAL "AUTO")
    set(need REQUIRED)
  endif()
  # Only its header: the library is loaded at run time.
  find_path(HOSTSTREAM_NATS_INCLUDE_DIR nats/nats.h)
  find_package(nlohmann_json 3 CONFIG ${need})
  if(HOSTSTREAM_NATS_INCLUDE_DIR AND nlohmann_json_FOUND)
    set(has_nats ON)
  elseif(need STREQUAL "REQUIRED")
    message(FATAL_ERROR "HOSTSTREAM_NATS is ON, but nats/nats.h was not found. Install "
                        "libnats-dev, or set HOSTSTREAM_NATS_INCLUDE_DIR.")
  else()
    message(STATUS "hoststream: building without NATS, which needs libnats-dev and nlohmann/json")
  endif()
endif()
set(HOSTSTREAM_HAS_NATS ${has_nats} CACHE INTERNAL "")

if(NOT has_nats)
  hoststream_optional_library(nats nats/absent.cpp ../c_api/nats.cpp)
  return()
endif()
hoststream_optional_library(nats
  nats/address.cpp
  nats/answer.cpp
  nats/client.cpp
  nats/connection.cpp
  nats/handshake.cpp
  nats/outbox.cpp
  nats/sender.cpp
  nats/settings.cpp
  nats/sink.cpp
  nats/stream.cpp
  ../c_api/nats.cpp)
target_include_directories(hoststream_nats SYSTEM PRIVATE ${HOSTSTREAM_NATS_INCLUDE_DIR})
target_link_libraries(hoststream_nats PRIVATE ${CMAKE_DL_LIBS}
  $<BUILD_INTERFACE:Boost::headers> $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
