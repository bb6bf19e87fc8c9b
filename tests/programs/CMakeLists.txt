find_package(Python3 REQUIRED COMPONENTS Interpreter)

# A third argument is the suffix of a further test file of that program.
function(hoststream_program_test program backend)
  set(test ${program}${ARGN})
  add_test(NAME ${backend}.${test}
           COMMAND ${CMAKE_COMMAND} -E env HOSTSTREAM_BIN=$<TARGET_FILE_DIR:${program}>
                   HOSTSTREAM_BACKEND=${backend}
                   ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${test}_test.py)
  set_tests_properties(${backend}.${test} PROPERTIES
    SKIP_REGULAR_EXPRESSION "^skipped:" LABELS ${backend} TIMEOUT 600)
endfunction()

hoststream_program_test(stream_demo cpu)
hoststream_program_test(stream_demo cuda)
foreach(backend cpu cuda)
  hoststream_program_test(stream_anomaly ${backend})
  hoststream_program_test(stream_anomaly ${backend} _nab)
  hoststream_program_test(stream_frames ${backend})
endforeach()
hoststream_program_test(stream_anomaly cpu _input)
if(TARGET stream_bench)
  hoststream_program_test(stream_bench cpu)
endif()
