enable_language(C)

add_executable(hoststream_c_test c_api_test.c)
target_link_libraries(hoststream_c_test PRIVATE hoststream::hoststream hoststream::tap)
hoststream_own_target(hoststream_c_test)
set_target_properties(hoststream_c_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(hoststream_c_test PRIVATE
  -Wall -Wextra -Wpedantic -Wstrict-prototypes $<$<BOOL:${HOSTSTREAM_WERROR}>:-Werror>)

add_test(NAME cpu.c_api COMMAND hoststream_c_test)
set_tests_properties(cpu.c_api PROPERTIES LABELS cpu TIMEOUT 300)
