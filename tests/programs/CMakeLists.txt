find_package(Python3 REQUIRED COMPONENTS Interpreter)

# scripts/test puts NumPy, a NATS client and a NATS server there.
set(tools ${PROJECT_SOURCE_DIR}/build-tools)
if(EXISTS ${tools}/bin/python)
  set(Python3_EXECUTABLE ${tools}/bin/python)
endif()

# The test is in NAME_test.py, where NAME is `program` and a third argument, if any.
function(hoststream_program_test program backend)
  set(test ${program}${ARGN})
  add_test(NAME ${backend}.${test}
           COMMAND ${CMAKE_COMMAND} -E env HOSTSTREAM_BIN=$<TARGET_FILE_DIR:stream_demo>
                   HOSTSTREAM_BACKEND=${backend} CXX=${CMAKE_CXX_COMPILER}
                   HOSTSTREAM_SANITIZE=${HOSTSTREAM_SANITIZE}
                   ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${test}_test.py)
  set_tests_properties(${backend}.${test} PROPERTIES
    SKIP_REGULAR_EXPRESSION "^skipped:" LABELS ${backend} TIMEOUT 600)
  if(test MATCHES "^sinks_nats(_access)?$")  # They are long, so they start first.
    set_tests_properties(${backend}.${test} PROPERTIES COST 60)
  endif()
endfunction()

hoststream_program_test(stream_demo cpu)
hoststream_program_test(stream_demo cuda)
hoststream_program_test(example_service cuda)
foreach(backend cpu cuda)
  hoststream_program_test(example_ticks ${backend})
  hoststream_program_test(tutorial ${backend})
  hoststream_program_test(stream_anomaly ${backend})
  hoststream_program_test(stream_anomaly ${backend} _nab)
  hoststream_program_test(stream_frames ${backend})
  hoststream_program_test(sinks_npy ${backend})
  if(HOSTSTREAM_HAS_NATS)
    hoststream_program_test(sinks_nats ${backend})
  endif()
endforeach()
if(NOT HOSTSTREAM_SANITIZE STREQUAL "thread")  # They differ from stream_anomaly only in their text.
  hoststream_program_test(stream_anomaly cpu _input)
  hoststream_program_test(stream_anomaly cpu _exports)
endif()
if(HOSTSTREAM_HAS_NATS)
  foreach(part access ids streams)
    hoststream_program_test(sinks_nats_${part} cpu)
  endforeach()
  if(NOT HOSTSTREAM_SANITIZE)  # Elections are slow, and sinks_nats_ids runs the same code of ours.
    hoststream_program_test(sinks_nats_cluster cpu)
  endif()
  set_property(TEST cpu.sinks_nats_access PROPERTY ENVIRONMENT
    "TSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/tls.supp'")
endif()
if(TARGET stream_bench)
  hoststream_program_test(stream_bench cpu)
endif()
