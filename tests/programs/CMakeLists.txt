find_package(Python3 REQUIRED COMPONENTS Interpreter)

function(hoststream_program_test program backend)
  add_test(NAME ${backend}.${program}
           COMMAND ${CMAKE_COMMAND} -E env HOSTSTREAM_BIN=$<TARGET_FILE_DIR:${program}>
                   HOSTSTREAM_BACKEND=${backend}
                   ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/${program}_test.py)
  set_tests_properties(${backend}.${program} PROPERTIES
    SKIP_REGULAR_EXPRESSION "^skipped:" LABELS ${backend} TIMEOUT 600)
endfunction()

hoststream_program_test(stream_demo cpu)
hoststream_program_test(stream_demo cuda)
if(TARGET stream_bench)
  hoststream_program_test(stream_bench cpu)
endif()
