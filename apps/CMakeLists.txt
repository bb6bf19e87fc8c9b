set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.71 CONFIG REQUIRED COMPONENTS program_options)
find_package(nlohmann_json 3 CONFIG REQUIRED)

add_library(hoststream_app_common STATIC
  common/command_line.cpp common/input.cpp common/output.cpp common/process.cpp)
hoststream_own_target(hoststream_app_common)
target_include_directories(hoststream_app_common PUBLIC .)
target_link_libraries(hoststream_app_common
  PUBLIC hoststream::nats hoststream::npy Boost::program_options nlohmann_json::nlohmann_json)

hoststream_program(stream_demo
  stream_demo/doctor.cpp
  stream_demo/main.cpp
  stream_demo/monitor.cpp
  stream_demo/search.cu
  stream_demo/sequence.cu
  stream_demo/settings.cpp
  stream_demo/summary.cpp)
target_link_libraries(stream_demo PRIVATE hoststream_app_common)

# The other programs build without this one's libraries. The tests need them all.
find_path(HOSTSTREAM_CSV_INCLUDE_DIR csv.h)
find_path(HOSTSTREAM_ICU_INCLUDE_DIR unicode/ucnv.h)
if(HOSTSTREAM_TESTS OR (HOSTSTREAM_CSV_INCLUDE_DIR AND HOSTSTREAM_ICU_INCLUDE_DIR))
  add_subdirectory(stream_anomaly)
else()
  set(needs "needs libcsv-dev and libicu-dev")
  message(STATUS "hoststream: building without stream_anomaly, which ${needs}")
  add_custom_target(stream_anomaly VERBATIM
    COMMAND ${CMAKE_COMMAND} -E echo
            "stream_anomaly ${needs}. Install them, and run: cmake ${CMAKE_BINARY_DIR}"
    COMMAND ${CMAKE_COMMAND} -E false)
endif()

hoststream_program(stream_frames
  stream_frames/main.cpp stream_frames/settings.cpp stream_frames/source.cpp)
target_link_libraries(stream_frames PRIVATE hoststream_app_common hoststream::frames)

if(HOSTSTREAM_HAS_CUDA)
  target_sources(stream_frames PRIVATE stream_frames/detection.cu)
else()
  target_sources(stream_frames PRIVATE stream_frames/detection_absent.cpp)
endif()

add_subdirectory(examples)
