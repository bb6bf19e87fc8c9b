// The host asks, by a word or through a feed, and a kernel answers, by a flag or through a channel.
#include <hoststream/feed.hpp>

#include "gpu.cuh"

namespace bench {
namespace {

using Answer = Record<16>;
constexpr u32 trips = 5000;

__global__ void answer_by_flag(Line* question, Line* answer) {
  for (u32 trip = 1; trip <= trips && await_word(*question, trip); ++trip) answer->write(trip);
}

/// The first warp's first thread answers; all other warps ask whether to stop, as fast as they can.
__global__ void __launch_bounds__(256, 8)
    answer_by_push(Line* question, hoststream::Writer<Answer> out, u32 count) {
  if (blockIdx.x != 0 || threadIdx.x >= warpSize) {
    while (!out.stop_requested()) {
    }
  } else if (threadIdx.x == 0) {
    for (u32 trip = 1; trip <= count && await_word(*question, trip); ++trip) {
      out.push({{trip, ~u64{trip}}});
    }
  }
}

template <u32 Bytes>
__global__ void answer_relaxed(Line* question, hoststream::Writer<Record<Bytes>> out) {
  for (u32 trip = 1; trip <= trips && await_word(*question, trip); ++trip) {
    Record<Bytes> answer{{trip}};
    answer.words[Bytes / 8 - 1] = ~u64{trip};
    out.push_relaxed(answer);
  }
}

__global__ void answer_feed(hoststream::Reader<Answer> in, hoststream::Writer<Answer> out) {
  for (Answer question; in.read(question);) out.push({{question.words[0], ~question.words[1]}});
}

__global__ void answer_feed(hoststream::Reader<u64> in, hoststream::Writer<u64> out) {
  for (u64 question; in.read(question);) out.push_relaxed(question);
}

__global__ void answer_once(u64 question, u64* answer) { *answer = question; }

/// Asks the next question as each answer comes, and keeps the times.
class Questioner {
 public:
  /// Without `send`, it asks by a word.
  explicit Questioner(std::function<void(u64)> send = {}) : send_(std::move(send)) {
    seconds_.reserve(trips);
  }

  void ask() {
    asked_at_ = now();
    ++asked_;
    send_ ? send_(asked_) : line()->write(asked_);
  }
  void hear(u64 answer) {
    seconds_.push_back(now() - asked_at_);
    if (answer != asked_) throw std::runtime_error("a round trip brought a wrong answer");
    if (!done()) ask();
  }
  template <u32 Bytes>
  void hear(const Record<Bytes>& answer) {
    hear(answer.words[Bytes / 8 - 1] == ~answer.words[0] ? answer.words[0] : 0);
  }
  [[nodiscard]] bool done() const { return seconds_.size() == trips; }
  [[nodiscard]] u64 asked() const { return asked_; }
  [[nodiscard]] Line* line() const { return &lines_[first_]; }
  [[nodiscard]] Line* answer_line() const { return line() + 1; }
  [[nodiscard]] Figures figures() const {
    if (!done()) throw std::runtime_error("some round trips never ended");
    return percentiles({seconds_.begin() + trips / 10, seconds_.end()});
  }

 private:
  // A line's place in the CPU's cache affects a round trip, so each run takes other lines.
  static inline u32 runs_ = 0;
  u32 first_ = 2 * (runs_++ % 256);
  std::shared_ptr<Line[]> lines_ = pinned<Line>(512);
  std::function<void(u64)> send_;
  std::vector<double> seconds_;
  u64 asked_ = 0;
  double asked_at_ = 0;
};

hoststream::Options for_latency(const Setup& setup) {
  return {.mode = setup.mode,
          .wait = hoststream::Wait::spin,
          .linger = hoststream::Seconds(0),
          .consumer_cpus = {latency_cpu()}};
}

void launch_answerer(const Setup& setup, app::Launcher& launcher, Line* question,
                     hoststream::Writer<Answer> out, u32 count) {
  const auto kernel = answer_by_push;
  const int blocks = hoststream::resident_blocks(
      kernel, 256,
      {.free_multiprocessors = 0, .blocks_per_multiprocessor = std::max(1, setup.blocks_each)});
  const bool lone = setup.blocks_each == 0;
  kernel<<<lone ? 1 : blocks, lone ? 1 : 256, 0, launcher.streams().front()>>>(question, out,
                                                                               count);
  check(cudaGetLastError());
}

template <u32 Bytes>
Figures relaxed_round_trip(const Setup& setup) {
  app::Launcher launcher(hoststream::Backend::cuda);
  Questioner questioner;
  hoststream::Channel<Record<Bytes>> channel(for_latency(setup));
  channel.subscribe([&](const Record<Bytes>& answer) { questioner.hear(answer); });
  questioner.ask();
  answer_relaxed<Bytes>
      <<<1, 1, 0, launcher.streams().front()>>>(questioner.line(), channel.writer());
  channel.finish(launcher.streams());
  return questioner.figures();
}

template <class R, class Question>
Figures duplex_with(const Setup& setup, Question question) {
  app::Launcher launcher(hoststream::Backend::cuda);
  hoststream::Channel<R> channel(for_latency(setup));
  // Each of the other partitions has a block that waits in vain.
  hoststream::Feed<R> feed(channel, {.capacity_bytes = 64 * KiB, .partitions = setup.partitions});
  Questioner questioner([&](u64 number) { feed.write(question(number)); });
  channel.subscribe([&](const R& answer) {
    questioner.hear(answer);
    if (questioner.done()) feed.close();
  });
  questioner.ask();
  const auto resident = launch_to_stay(setup, launcher, channel, [&](cudaStream_t stream) {
    answer_feed<<<setup.partitions, 1, 0, stream>>>(feed.reader(), channel.writer());
  });
  channel.finish();
  return questioner.figures();
}

}  // namespace

Figures flag_round_trip(const Setup& /*setup*/) {
  app::Launcher launcher(hoststream::Backend::cuda);
  Questioner questioner;
  Line* answer = questioner.answer_line();
  answer_by_flag<<<1, 1, 0, launcher.streams().front()>>>(questioner.line(), answer);
  run_on_latency_cpu([&] {
    for (questioner.ask(); !questioner.done(); questioner.hear(answer->read())) {
      spin_until([&] { return answer->read() == questioner.asked(); });
    }
  });
  launcher.wait();
  return questioner.figures();
}

Figures channel_round_trip(const Setup& setup) {
  if (setup.relaxed) {
    return setup.record_bytes == 96   ? relaxed_round_trip<96>(setup)
           : setup.record_bytes == 40 ? relaxed_round_trip<40>(setup)
                                      : relaxed_round_trip<16>(setup);
  }
  app::Launcher launcher(hoststream::Backend::cuda);
  Questioner questioner;
  hoststream::Channel<Answer> channel(for_latency(setup));
  channel.subscribe([&](const Answer& answer) {
    questioner.hear(answer);
    if (questioner.done()) channel.request_stop();
  });
  questioner.ask();
  launch_answerer(setup, launcher, questioner.line(), channel.writer(), trips);
  channel.finish(launcher.streams());
  return questioner.figures();
}

Figures pull_round_trip(const Setup& setup) {
  app::Launcher launcher(hoststream::Backend::cuda);
  Questioner questioner;
  hoststream::Options options = for_latency(setup);
  options.consumer_cpus.clear();  // That CPU is the receiver's.
  hoststream::Channel<Answer> channel(options);
  launch_answerer(setup, launcher, questioner.line(), channel.writer(), trips);
  channel.close(launcher.streams());
  run_on_latency_cpu([&] {
    questioner.ask();
    while (const auto lease = channel.receive()) {
      for (const Answer& answer : lease) questioner.hear(answer);
    }
  });
  channel.finish();
  return questioner.figures();
}

Figures duplex_round_trip(const Setup& setup) {
  if (setup.relaxed) return duplex_with<u64>(setup, [](u64 number) { return number; });
  return duplex_with<Answer>(setup, [](u64 number) { return Answer{{number, number}}; });
}

Figures launch_round_trip(const Setup& /*setup*/) {
  app::Launcher launcher(hoststream::Backend::cuda);
  const auto stream = launcher.streams().front();
  const auto on_device = launcher.allocate<u64>(1);
  Questioner questioner;
  Line* answer = questioner.answer_line();
  run_on_latency_cpu([&] {
    for (questioner.ask(); !questioner.done(); questioner.hear(answer->read())) {
      answer_once<<<1, 1, 0, stream>>>(questioner.asked(), on_device.get());
      check(cudaMemcpyAsync(answer, on_device.get(), sizeof(u64), cudaMemcpyDeviceToHost, stream));
      check(cudaStreamSynchronize(stream));
    }
  });
  return questioner.figures();
}

Figures stop_delay(const Setup& setup) {
  app::Launcher launcher(hoststream::Backend::cuda);
  std::vector<double> seconds;
  for (int run = 0; run < 10; ++run) {
    hoststream::Channel<Answer> channel(for_latency(setup));
    launch_answerer(setup, launcher, nullptr, channel.writer(), 0);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    const double start = now();
    channel.request_stop();
    launcher.wait();
    seconds.push_back(now() - start);
    channel.finish();
  }
  return {{"p50_us", quantile(seconds, 0.5) * 1e6}, {"max_us", quantile(seconds, 1) * 1e6}};
}

}  // namespace bench
