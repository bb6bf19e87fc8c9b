hoststream_program(hoststream_soak flood.cu main.cpp relay.cu)
target_link_libraries(hoststream_soak PRIVATE hoststream_app_common)
add_test(NAME cpu.soak COMMAND hoststream_soak --backend=cpu --records=1000000)
set_tests_properties(cpu.soak PROPERTIES LABELS cpu TIMEOUT 300)

if(HOSTSTREAM_HAS_CUDA)
  # scripts/check-gpu expects this one to fail, which shows that the soak can see stale records.
  hoststream_program(hoststream_soak_unfenced EXCLUDE_FROM_ALL flood.cu main.cpp relay.cu)
  target_link_libraries(hoststream_soak_unfenced PRIVATE hoststream_app_common)
  hoststream_mutate(hoststream_soak_unfenced include/hoststream/detail/device/protocol.hpp
    "Order::release>(ring().commit_word" "Order::relaxed>(ring().commit_word")
  # This one must fail too: it takes a packet's first word for the whole, and so delivers torn ones.
  file(GLOB host_side ${PROJECT_SOURCE_DIR}/runtime/channel/*.cpp)
  hoststream_program(hoststream_soak_torn EXCLUDE_FROM_ALL flood.cu main.cpp relay.cu ${host_side})
  target_include_directories(hoststream_soak_torn PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
  target_link_libraries(hoststream_soak_torn PRIVATE hoststream_app_common)
  hoststream_mutate(hoststream_soak_torn include/hoststream/detail/wire/packet.hpp
    "differences |= words[i]" "differences |= words[0]")
endif()
