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
    ticks ticks_under_drop late_producer staging messages packets wide_packets few_packets packet_wraps packet_drop
    packet_cancel feed feed_without_lag feed_cancel feed_pause)
  hoststream_model_test(${scenario} hoststream_model ${scenario})
endforeach()

# With the real window, only a ring of thousands of commit words has its claims held back.
function(hoststream_model_narrow_window target)
  hoststream_mutate(${target} ${detail}/wire/layout.hpp
    "milestone_tickets = 1024" "milestone_tickets = 2" "window = 4 *" "window = 2 *")
endfunction()
hoststream_model(hoststream_model_narrow_window)
target_compile_options(hoststream_model_narrow_window PRIVATE -O1)
hoststream_model_narrow_window(hoststream_model_narrow_window)
foreach(scenario many_commit_words many_packets)
  hoststream_model_test(${scenario} hoststream_model_narrow_window ${scenario})
endforeach()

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
set(protocol ${detail}/device/protocol.hpp)
set(gate ${detail}/device/gate.hpp)
hoststream_model_mutant(busy_packet few_packets "LIVELOCK" ${protocol} "packet_bits >= 16" "packet_bits >= 8")
hoststream_model_mutant(unchecked_head feed ${failed} ${detail}/device/feed_protocol.hpp
  " && second.beyond(view.taken) == 1" "")
hoststream_model_mutant(relaxed_commit single_records "DATA RACE" ${protocol}
  "Order::release>(ring().commit_word" "Order::relaxed>(ring().commit_word")
hoststream_model_mutant(relaxed_gate single_records "DATA RACE" ${gate}
  "gate_acquire>(control.gate" "Order::relaxed>(control.gate")
hoststream_model_mutant(relaxed_gate_move single_records "DATA RACE" ${gate}
  "gate_release>(control.gate" "Order::relaxed>(control.gate")
# A late mover sets the gate back, to where no waiting claim straddles it and would move it on.
hoststream_model_mutant(blind_gate_move single_records "LIVELOCK" ${gate}
  "compare_exchange<Scope::device, gate_release>(control.gate, seen,"
  "store<Scope::device, gate_release>(control.gate,")
hoststream_model_mutant(silent_straddler padded_runs "LIVELOCK" ${protocol}
  "sign_of(left + step(demand.length))" "sign_of(left)")
hoststream_model_mutant(lost_milestone many_commit_words "LIVELOCK" ${protocol}
  "u64{milestone}" "u64{0}")
hoststream_model_narrow_window(hoststream_model_lost_milestone)
hoststream_model_mutant(beyond_reach many_commit_words ${failed} ${protocol}
  "reach - ticket(start_)" "reach % 2")
hoststream_model_narrow_window(hoststream_model_beyond_reach)
hoststream_model_mutant(any_generation late_producer ${failed} ${protocol}
  "ticket(found) == high_" "true")
hoststream_model_mutant(kept_credits drop ${failed} ${protocol}
  "make_cursor(~1U, 0 - demand.length)" "u64{0}")
hoststream_model_mutant(two_servers drop ${failed} ${protocol} "u64{1}) % 2 == 0" "u64{1}) % 1 == 0")
hoststream_model_mutant(relaxed_queue drop ${failed} ${protocol}
  "Order::release>(tally.queued" "Order::relaxed>(tally.queued")
set(commits runtime/channel/commits.hpp)
hoststream_model_mutant(relaxed_limit single_records "DATA RACE" ${commits}
  "Order::release>(ring.host->limit" "Order::relaxed>(ring.host->limit")
hoststream_model_mutant(extra_record single_records "DATA RACE" ${commits}
  "position(tail) + ring.capacity" "position(tail) + ring.capacity + 1")
hoststream_model_mutant(extra_ticket drop_few_commit_words ${failed} ${commits}
  "ticket(tail) + ring.slots()" "ticket(tail) + ring.slots() + 1")
hoststream_model_mutant(relaxed_stage staging "DATA RACE" ${detail}/device/staging.hpp
  "Order::acq_rel>(state_.filled" "Order::relaxed>(state_.filled")
hoststream_model_mutant(relaxed_feed_head feed "DATA RACE" runtime/feed/head.hpp
  "return compare_exchange<Scope::system, Order::release>" "return compare_exchange<Scope::system>")
hoststream_model_mutant(relaxed_feed_tail feed "DATA RACE" ${detail}/device/feed_protocol.hpp
  "Order::release>(ring.host->tail" "Order::relaxed>(ring.host->tail")
hoststream_model_mutant(late_feed_tail feed_cancel ${failed} ${detail}/device/feed_protocol.hpp
  "> ring.lag()" "> ring.lag() + 1")
