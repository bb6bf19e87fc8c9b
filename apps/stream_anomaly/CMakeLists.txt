# Static, like Boost, so that the program can be copied to another machine.
find_library(HOSTSTREAM_CSV_LIBRARY NAMES libcsv.a csv REQUIRED)
find_path(HOSTSTREAM_CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(HOSTSTREAM_ICU_LIBRARY NAMES libicuuc.a icuuc REQUIRED)
find_library(HOSTSTREAM_ICU_DATA_LIBRARY NAMES libicudata.a icudata REQUIRED)
find_path(HOSTSTREAM_ICU_INCLUDE_DIR unicode/ucnv.h REQUIRED)

# All that handles untrusted text, apart so that the fuzzer can link it.
add_library(hoststream_anomaly_text STATIC
  input/decoder.cpp
  input/header.cpp
  input/lines.cpp
  input/number.cpp
  input/splitter.cpp
  input/table.cpp
  output_field.cpp)
hoststream_own_target(hoststream_anomaly_text)
target_include_directories(hoststream_anomaly_text PUBLIC ..)
target_include_directories(hoststream_anomaly_text SYSTEM
  PUBLIC ${HOSTSTREAM_CSV_INCLUDE_DIR} ${HOSTSTREAM_ICU_INCLUDE_DIR})
target_link_libraries(hoststream_anomaly_text
  PUBLIC ${HOSTSTREAM_CSV_LIBRARY} ${HOSTSTREAM_ICU_LIBRARY} ${HOSTSTREAM_ICU_DATA_LIBRARY}
         ${CMAKE_DL_LIBS} Boost::headers)

hoststream_program(stream_anomaly
  ledger.cpp
  main.cpp
  roster.cpp
  scorer.cu
  settings.cpp
  stored_row.cpp)
target_link_libraries(stream_anomaly PRIVATE hoststream_anomaly_text hoststream_app_common)
