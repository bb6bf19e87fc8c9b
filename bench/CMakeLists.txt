hoststream_program(stream_bench
  channel_rates.cu headline.cpp machine.cpp main.cpp plan.cpp report.cpp
  choice/advice.cpp choice/kernels.cu choice/report.cpp choice/rig.cu choice/trials.cu)
target_link_libraries(stream_bench PRIVATE hoststream_app_common)
target_include_directories(stream_bench PRIVATE .)
if(HOSTSTREAM_HAS_CUDA)
  target_sources(stream_bench PRIVATE
    baselines.cu costs.cu feed_rates.cu frames.cu gpu_plan.cpp hit_costs.cu latency.cu
    logs.cu message_rates.cu round_trip.cu slices.cu summaries.cu taps.cu choice/relaunch.cu)
  target_link_libraries(stream_bench PRIVATE hoststream::frames hoststream::log hoststream::tap)
  target_compile_definitions(stream_bench PRIVATE BENCH_HAS_CUDA)
endif()

hoststream_program(sink_bench nats_baseline.cpp sink_bench.cu)
target_link_libraries(sink_bench PRIVATE hoststream_app_common)
if(HOSTSTREAM_HAS_NATS)
  find_library(HOSTSTREAM_NATS_LIBRARY nats REQUIRED)
  target_include_directories(sink_bench SYSTEM PRIVATE ${HOSTSTREAM_NATS_INCLUDE_DIR})
  target_link_libraries(sink_bench PRIVATE ${HOSTSTREAM_NATS_LIBRARY})
  target_compile_definitions(sink_bench PRIVATE BENCH_HAS_NATS)
endif()
