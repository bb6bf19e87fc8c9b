// Runs random kernels against channels with drawn options, and checks every record and count.
#include <cstdlib>
#include <hoststream/feed.hpp>
#include <iostream>
#include <numeric>

#include "checked_channel.hpp"
#include "common/command_line.hpp"
#include "device_array.hpp"

namespace random_kernels {
namespace {

using namespace std::chrono_literals;

/// A few kinds of step make lanes meet in the same call, and many make them diverge.
void draw_menu(Dice& dice, Plan& plan) {
  std::vector<Step> kinds(dice.among({2, 3, 5, menu_size}));
  for (Step& kind : kinds) kind = static_cast<Step>(dice.below(kinds_of_step));
  for (u32 i = 0; i < menu_size; ++i) plan.menu[i] = kinds[i % kinds.size()];
}

/// Writes the numbers below `count` to a feed, with a thread for each partition. A thread gives
/// up if its partition is not read, so that the readers of the other one can be told of the end.
void write_numbers(hoststream::Feed<u32>& feed, u32 count, u32 at_once) {
  const auto partitions = static_cast<u32>(feed.partitions());
  std::vector<std::jthread> writers;
  writers.reserve(partitions);
  for (u32 partition = 0; partition < partitions; ++partition) {
    writers.emplace_back([=, &feed] {
      std::vector<u32> numbers;
      for (u32 next = partition; next < count; numbers.clear()) {
        for (; next < count && numbers.size() < at_once; next += partitions)
          numbers.push_back(next);
        if (feed.write_for(20ms, numbers, static_cast<int>(partition)).count < numbers.size())
          return;
      }
    });
  }
}

void await_kernel(u32 seed) {
  const auto deadline = std::chrono::steady_clock::now() + 15s;
  while (cudaStreamQuery(nullptr) == cudaErrorNotReady) {
    if (std::chrono::steady_clock::now() > deadline) {
      std::cout << "seed " << seed << ": the kernel hangs" << std::endl;  // NOLINT(performance-*)
      std::_Exit(1);  // Any clean-up would wait for it.
    }
    std::this_thread::sleep_for(100us);
  }
  check(cudaStreamQuery(nullptr));
}

/// Returns the number of records that arrived.
std::uint64_t run_kernel(u32 seed) {
  Dice dice(seed);
  const u32 blocks = dice.among({1, 1, 2, 5, 32, 300});
  const u32 block_threads = dice.among({1, 7, 32, 33, 64, 128, 200, most_threads});
  const u32 threads = blocks * block_threads;
  const u32 steps = std::clamp(dice.among({2'000, 20'000, 200'000}) / threads, 4U, 200U);
  const u32 calls = threads * steps;
  const u32 least = std::bit_ceil(1 + calls / 2048);  // Each lap of a ring takes microseconds.

  const DeviceArray<Answers> answers_on_device(threads);
  const u32 fed = 1 + dice.below(std::min(calls, 4000U));
  const DeviceArray<u32> times_read(fed);
  CheckedChannel<Small> first(dice, threads, calls, least);
  CheckedChannel<Small> second(dice, threads, calls, least);
  CheckedChannel<Medium> medium(dice, threads, calls, least);
  CheckedChannel<Wide> wide(dice, threads, calls, least);
  CheckedChannel<hoststream::Message> messages(dice, threads, calls, least);
  hoststream::Feed<u32> feed({.capacity_bytes = dice.among({3, 40, 1000, 100'000}) * sizeof(u32),
                              .partitions = static_cast<int>(dice.among({1, 2}))});
  const u32 meeting_every = dice.among({0, 0, 0, 1, 5});
  Plan plan{.first = first.channel.writer(),
            .second = second.channel.writer(),
            .medium = medium.channel.writer(),
            .wide = wide.channel.writer(),
            .messages = messages.channel.writer(),
            .feed = feed.reader(),
            .fed = fed,
            .seed = seed,
            .steps = steps,
            .lanes_alike = dice.among({1, 1, 3, 16, 32}),
            .early_one_in = meeting_every != 0 ? 0 : dice.among({0, 0, 2, 40}),
            .meeting_every = meeting_every,
            .stage_for_each_warp = dice.one_in(3) && block_threads % 32 == 0,
            .menu = {},
            .answers = answers_on_device.data(),
            .times_read = times_read.data()};
  draw_menu(dice, plan);

  launch(blocks, block_threads, plan);
  check(cudaGetLastError());
  {
    const std::jthread feeder([&, at_once = dice.among({1, 5, 100})] {
      write_numbers(feed, fed, at_once);
      feed.close();
    });
    await_kernel(seed);
    feed.request_stop();
  }

  const std::vector<Answers> answers = answers_on_device.download();
  first.check(answers, {to_first, staged_to_first});
  second.check(answers, {to_second});
  medium.check(answers, {to_medium});
  wide.check(answers, {to_wide});
  messages.check(answers, {to_messages});
  for (const Answers& of_thread : answers) {
    require(of_thread.wrong == 0, "a thread reads in order, and a cancel is final");
    require(of_thread.stops == 0 || first.asked_to_stop(),
            "no stop is seen that was not asked for");
  }
  const std::vector<u32> reads = times_read.download();
  for (u32 value = 0; value < fed; ++value) {
    const u32 before =
        value < static_cast<u32>(feed.partitions()) ? 1 : reads[value - feed.partitions()];
    require(reads[value] <= before, "fed records are read once, and none is passed over");
  }
  require(feed.finish().read == std::accumulate(reads.begin(), reads.end(), std::uint64_t{0}),
          "reads are counted");
  return first.seen() + second.seen() + medium.seen() + wide.seen() + messages.seen();
}

bool run(int argc, char** argv) {
  app::CommandLine line("hoststream_random", "Usage: hoststream_random [options]",
                        "Exit status: 0 if every record and count was right.");
  line.option("kernels", "N", "300", "how many to run")
      .option("seed", "N", "1", "draws the first kernel; each next one takes the next seed");
  if (!line.parse(argc, argv)) return true;
  const auto first = static_cast<u32>(line.number("seed", 0, INT32_MAX));
  const auto kernels = static_cast<u32>(line.number("kernels", 1, INT32_MAX));

  std::uint64_t records = 0;
  u32 done = 0;
  u32 failed = 0;
  for (; done < kernels && !app::interrupted(); ++done) {
    try {
      records += run_kernel(first + done);
    } catch (const std::exception& error) {
      std::cout << "seed " << first + done << ": " << error.what()
                << std::endl;  // NOLINT(performance-*)
      ++failed;
    }
  }
  std::cout << done << " random kernels, " << records << " records, " << failed << " failed\n";
  return failed == 0;
}

}  // namespace
}  // namespace random_kernels

int main(int argc, char** argv) {
  return app::run_main("hoststream_random", [&] { return random_kernels::run(argc, argv); });
}
