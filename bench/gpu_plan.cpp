#include <cmath>
#include <hoststream/tap_options.hpp>

#include "plan.hpp"

namespace bench {
namespace {

void add_baselines(std::vector<Case>& cases, const Setup& base) {
  cases.push_back({"ceiling", "cudaMemcpyAsync", size_name(base.bytes), base, memcpy_rate});
  cases.push_back(
      {"partitions", "one core reading", "1", {.bytes = base.bytes / 4}, one_core_rate});
  for (const unsigned bytes : {4, 16, 64, 256}) {
    Setup setup = base;
    setup.record_bytes = bytes;
    cases.push_back({"size", "at-end", size_name(bytes), setup, at_end_rate});
    // The report keeps each baseline's best variant.
    for (const std::size_t batch : {256 * KiB, 1 * MiB, 4 * MiB, 16 * MiB}) {
      setup.batch_bytes = batch;
      cases.push_back({"size", "relaunch", size_name(bytes), setup, relaunch_rate});
    }
    setup.batch_bytes = 0;
    setup.partitions = 1;
    setup.bytes = 2 * MiB * std::min(bytes, 32U);
    for (const int blocks : {1, 8}) {
      setup.blocks_each = blocks;
      cases.push_back({"size", "textbook", size_name(bytes), setup, textbook_rate});
    }
  }
  const Setup lone{.record_bytes = 8, .blocks_each = 0, .partitions = 1, .bytes = 128 * KiB};
  cases.push_back({"producers", "textbook", "one thread, 8 B", lone, textbook_rate});
}

void add_latencies(std::vector<Case>& cases) {
  const Setup lone{.blocks_each = 0, .partitions = 1};
  cases.push_back({"round trip", "bare flag", "alone", lone, flag_round_trip});
  for (Setup setup : contenders(lone)) {
    const std::string name = contender_name(setup);
    if (!setup.buffered) cases.push_back({"round trip", name, "alone", setup, channel_round_trip});
    for (const double millions : {1, 10, 100, 400}) {
      setup.offered = millions * 1e6;
      cases.push_back({"one way", name, std::to_string(std::lround(millions)) + " M/s", setup,
                       one_way_latency});
    }
  }
  Setup relaxed{.relaxed = true, .blocks_each = 0, .partitions = 1};
  cases.push_back({"round trip", contender_name(relaxed), "alone", relaxed, channel_round_trip});
  for (const unsigned bytes : {40, 96}) {
    relaxed.record_bytes = bytes;
    cases.push_back(
        {"round trip", contender_name(relaxed), size_name(bytes), relaxed, channel_round_trip});
  }
  cases.push_back({"round trip", "zerocopy receive", "alone", lone, pull_round_trip});
  cases.push_back({"one way", "host jitter alone", "no GPU work", lone, host_jitter});
  const Setup crowded{.partitions = 1};
  const std::string name = contender_name(crowded);
  cases.push_back({"round trip", name, "beside stop polling", crowded, channel_round_trip});
  cases.push_back({"stop", name, "a full GPU", crowded, stop_delay});
  cases.push_back({"wake", name, "after 20 ms", lone, wake_latency, true});
}

void add_feeds(std::vector<Case>& cases, const Setup& base) {
  cases.push_back({"feed", "cudaMemcpyAsync", size_name(base.bytes), base, upload_rate});
  for (const int writers : {1, 4, 8}) {
    const Setup setup{.partitions = writers, .bytes = base.bytes / 8 * writers};
    const std::string point = std::to_string(writers) + (writers == 1 ? " writer" : " writers");
    cases.push_back({"feed", "write", point, setup, feed_write_rate});
    cases.push_back({"feed", "reserve", point, setup, feed_reserve_rate});
  }
  Setup lone{.blocks_each = 0, .partitions = 1};
  cases.push_back({"round trip", "launch, copy, sync", "alone", lone, launch_round_trip});
  cases.push_back({"round trip", "feed and push", "alone", lone, duplex_round_trip});
  const Setup relaxed{.relaxed = true, .record_bytes = 8, .blocks_each = 0, .partitions = 1};
  cases.push_back({"round trip", "feed and relaxed", "alone", relaxed, duplex_round_trip});
  lone.partitions = 128;
  cases.push_back(
      {"round trip", "feed and push", "beside 127 idle readers", lone, duplex_round_trip});
}

void add_slices(std::vector<Case>& cases) {
  const Setup sliced{.blocks_each = 0, .partitions = 1, .sliced = true};
  cases.push_back({"round trip", "feed and push", "in slices", sliced, duplex_round_trip});
  cases.push_back({"slices", "one launch", "20 us a job", {}, fed_work_rate});
  cases.push_back({"slices", "Resident", "20 us a job", sliced, fed_work_rate});
}

void add_taps(std::vector<Case>& cases) {
  Setup setup{.capacity = hoststream::TapOptions{}.capacity_bytes};
  for (const std::size_t bytes : {16 * KiB, 1 * MiB, 32 * MiB}) {
    setup.bytes = bytes;
    cases.push_back({"graph", "copy node", size_name(bytes), setup, copy_node_cost});
    cases.push_back({"graph", "Tap", size_name(bytes), setup, tap_cost});
  }
  cases.push_back({"buffers", "Tap", "32 MiB", setup, tap_rate});
  cases.push_back({"gradients", "device copy", "GPT-2", setup, device_copy_rate});
  cases.push_back({"gradients", "summarize", "GPT-2", setup, summary_rate});
  setup.capacity = 128 * MiB;  // The default ring has room for only one such buffer and its header.
  cases.push_back({"buffers", "Tap", "32 MiB, ring of 128", setup, tap_rate});
  setup = {.capacity = hoststream::TapOptions{}.capacity_bytes, .bytes = 4 * MiB};
  cases.push_back({"buffers", "Tap", "4 MiB", setup, tap_rate});
  setup.streams = 64;
  cases.push_back({"buffers", "Tap", "4 MiB, 64 streams", setup, tap_rate});
}

void add_messages(std::vector<Case>& cases, const Setup& base) {
  const Setup own{.record_bytes = 128, .bytes = base.bytes / 32};
  const Setup shared{.record_bytes = 16 * KiB, .bytes = base.bytes};
  cases.push_back({"messages", "by a thread", "64 to 128 B", own, message_rate});
  cases.push_back({"messages", "by a block", "8 to 16 KiB", shared, message_rate});
}

void add_costs(std::vector<Case>& cases) {
  for (const Setup& setup : contenders({.partitions = 1})) {
    const std::string name = contender_name(setup);
    cases.push_back({"compute", name, "262,144 FMA a record", setup, compute_cost});
    if (setup.buffered) continue;
    cases.push_back({"drain", name, "one record", setup, drain_cost});
    cases.push_back({"idle", name, "adaptive", setup, idle_cost, true});
  }
  cases.push_back({"idle", "zerocopy push", "1,000 channels", {.channels = 1000}, idle_cost, true});
}

}  // namespace

std::vector<Case> plan_gpu_cases(const Setup& base) {
  std::vector<Case> cases;
  add_baselines(cases, base);
  add_latencies(cases);
  add_feeds(cases, base);
  add_slices(cases);
  add_taps(cases);
  add_messages(cases, base);
  cases.push_back({"log", "printf", "to a file", {}, printf_rate});
  cases.push_back({"log", "Log", "to a file", {}, log_rate});
  cases.push_back({"log time", "Log", "after 20 ms", {}, log_time_error});
  cases.push_back({"frames", "array", "4096 x 4096, 8-bit", {}, array_frames});
  cases.push_back({"frames", "pitched", "4096 x 4096, 8-bit", {}, pitched_frames});
  add_costs(cases);
  std::ranges::move(plan_hit_costs(), std::back_inserter(cases));
  return cases;
}

}  // namespace bench
