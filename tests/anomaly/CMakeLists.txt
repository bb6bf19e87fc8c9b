# The fuzz target without libFuzzer, for every compiler and sanitizer. scripts/fuzz is the long run.
add_executable(anomaly_fuzz_seeded fuzz_target.cpp seeded_main.cpp)
hoststream_own_target(anomaly_fuzz_seeded)
target_link_libraries(anomaly_fuzz_seeded PRIVATE hoststream_anomaly_text)
add_test(NAME cpu.anomaly_fuzz COMMAND anomaly_fuzz_seeded 20000)
set_tests_properties(cpu.anomaly_fuzz PROPERTIES LABELS cpu TIMEOUT 300)
