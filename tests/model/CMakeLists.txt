find_path(RELACY_INCLUDE_DIR relacy/relacy.hpp)
if(NOT RELACY_INCLUDE_DIR)
  message(STATUS "hoststream: no model check, since Relacy (relacy-dev) was not found")
  return()
endif()

function(hoststream_model target)
  add_executable(${target} main.cpp)
  hoststream_own_target(${target})
  target_include_directories(${target} PRIVATE
    shadow ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/runtime)
  target_include_directories(${target} SYSTEM PRIVATE ${RELACY_INCLUDE_DIR})
  # Relacy's fibers longjmp between stacks, which a fortified longjmp takes for corruption.
  target_compile_options(${target} PRIVATE -U_FORTIFY_SOURCE)
endfunction()

function(hoststream_model_test name)
  add_test(NAME model.${name} COMMAND ${ARGN})
  set_tests_properties(model.${name} PROPERTIES LABELS model TIMEOUT 120)
endfunction()

# A broken protocol, whose test passes only if `scenario` ends in Relacy's `verdict`.
function(hoststream_model_mutant name scenario verdict header from to)
  set(target hoststream_model_${name})
  hoststream_model(${target})
  target_compile_options(${target} PRIVATE -O0)  # It fails within a few iterations.
  hoststream_mutate(${target} ${header} "${from}" "${to}")
  hoststream_model_test(mutant.${name} ${target} ${scenario} "${verdict}")
endfunction()

set(detail include/hoststream/detail)

hoststream_model(hoststream_model)
target_compile_options(hoststream_model PRIVATE -O1)
foreach(scenario
    single_records padded_runs few_commit_words ticket_wrap position_wrap both_wraps
    drop drop_idle_host drop_few_commit_words cancel cancel_under_drop
    cancel_in_two_steps staging messages packets wide_packets few_packets packet_wraps packet_drop
    packet_cancel feed feed_without_lag feed_cancel feed_pause)
  hoststream_model_test(${scenario} hoststream_model ${scenario})
endforeach()

# With the real window, only a ring of thousands of commit words has its gate held back.
hoststream_model(hoststream_model_narrow_window)
target_compile_options(hoststream_model_narrow_window PRIVATE -O1)
hoststream_mutate(hoststream_model_narrow_window ${detail}/wire/layout.hpp
  "min_window = 2048" "min_window = 2")
hoststream_model_test(narrow_window hoststream_model_narrow_window many_commit_words)

# With the real tags, a lap comes round again only after hundreds of them.
function(hoststream_model_short_tags target)
  hoststream_mutate(${target} ${detail}/wire/layout.hpp "lap_modulus = 256" "lap_modulus = 8")
endfunction()
hoststream_model(hoststream_model_short_tags)
target_compile_options(hoststream_model_short_tags PRIVATE -O1)
hoststream_model_short_tags(hoststream_model_short_tags)
hoststream_model_test(packet_laps hoststream_model_short_tags packet_laps)

set(failed "USER ASSERT FAILED")
hoststream_model_mutant(stale_packet packet_laps ${failed} runtime/channel/commits.hpp
  "{ stamp_packet(ring, ticket)" "{ static_cast<void>(ticket)")
hoststream_model_short_tags(hoststream_model_stale_packet)
hoststream_model_mutant(stale_commit_word packet_laps ${failed} runtime/channel/commits.hpp
  "{ stamp_commit_word(ring, ticket)" "{ static_cast<void>(ticket)")
hoststream_model_short_tags(hoststream_model_stale_commit_word)
hoststream_model_mutant(unchecked_word wide_packets ${failed} ${detail}/wire/packet.hpp
  "differences |= words[i]" "differences |= words[i == 2 ? 0 : i]")
hoststream_model_mutant(busy_packet few_packets "LIVELOCK" ${detail}/device/relaxed.hpp
  "< ring.packet_slots()" "<= ring.packet_slots()")
hoststream_model_mutant(relaxed_fallback few_packets "DATA RACE" ${detail}/device/relaxed.hpp
  "Order::acquire>(ring.device->gate" "Order::relaxed>(ring.device->gate")
hoststream_model_mutant(unchecked_head feed ${failed} ${detail}/device/feed_protocol.hpp
  " && second.beyond(view.taken) == 1" "")
hoststream_model_mutant(relaxed_commit single_records "DATA RACE" ${detail}/device/protocol.hpp
  "Order::release>(ring.commit_word" "Order::relaxed>(ring.commit_word")
hoststream_model_mutant(relaxed_gate single_records "DATA RACE" ${detail}/device/protocol.hpp
  "Order::acquire>(ring.device->gate" "Order::relaxed>(ring.device->gate")
hoststream_model_mutant(relaxed_gate_move single_records "DATA RACE" ${detail}/device/gate.hpp
  "Order::release>(control.gate" "Order::relaxed>(control.gate")
# A late mover sets the gate back, to where no waiting claim straddles it and would move it on.
hoststream_model_mutant(unlocked_gate single_records "LIVELOCK" ${detail}/device/gate.hpp
  "if ((gate & gate_lock) != 0) return false" "")
hoststream_model_mutant(relaxed_tail single_records "DATA RACE" runtime/channel/commits.hpp
  "Order::release>(ring.host->tail" "Order::relaxed>(ring.host->tail")
hoststream_model_mutant(extra_record single_records "DATA RACE" ${detail}/wire/layout.hpp
  "position(tail) + capacity" "position(tail) + capacity + 1")
hoststream_model_mutant(extra_ticket drop_few_commit_words "LIVELOCK" ${detail}/wire/layout.hpp
  "ticket(tail) + slots()" "ticket(tail) + slots() + 1")
hoststream_model_mutant(relaxed_stage staging "DATA RACE" ${detail}/device/staging.hpp
  "Order::acq_rel>(state_.filled" "Order::relaxed>(state_.filled")
hoststream_model_mutant(relaxed_feed_head feed "DATA RACE" runtime/feed/head.hpp
  "Order::release>(control.heads[0], before" "Order::relaxed>(control.heads[0], before")
hoststream_model_mutant(relaxed_feed_tail feed "DATA RACE" ${detail}/device/feed_protocol.hpp
  "Order::release>(ring.host->tail" "Order::relaxed>(ring.host->tail")
hoststream_model_mutant(late_feed_tail feed_cancel ${failed} ${detail}/device/feed_protocol.hpp
  "> ring.lag()" "> ring.lag() + 1")
