// A port and a device that do only what a test tells them to.
#pragma once

#include <atomic>
#include <hoststream/error.hpp>
#include <vector>

#include "lifecycle/port.hpp"

namespace hoststream::detail {

struct FakePort final : Input, Owner {
  [[nodiscard]] u32 partitions() const override { return samples.size(); }
  Sample sample(u32 partition, const Sample& /*last*/, Overview& /*overview*/) override {
    return samples.at(partition);
  }
  [[nodiscard]] const char* partition_name() const override { return "part"; }
  [[nodiscard]] const char* explain(StallCause /*cause*/) const override { return "advice"; }
  void close() noexcept override {}
  [[nodiscard]] u64 awaited() const noexcept override { return 0; }
  bool prepare_slice() override { return false; }
  void on_producers_done() override { ++told_of_end; }
  [[nodiscard]] bool spent() const override { return is_spent; }
  [[nodiscard]] Signals signals() const override { return {0, &status}; }
  void open() override {}
  [[nodiscard]] bool delivers() const override { return has_consumer; }
  [[nodiscard]] Stats counts() const noexcept override { return {.delivered = delivered}; }

  mutable HostStatus status{};
  std::vector<Sample> samples{2};
  u64 delivered = 0;
  int told_of_end = 0;
  bool has_consumer = true;
  bool is_spent = false;
};

struct FakeDevice final : Device {
  struct Work final : Marker {
    explicit Work(const bool& flag) : done(flag) {}
    bool reached() override { return done; }
    const bool& done;
  };

  [[nodiscard]] bool is_gpu() const override { return true; }
  [[nodiscard]] std::optional<int> numa_node() const override { return std::nullopt; }
  void* pin(void* host, std::size_t /*bytes*/) override { return host; }
  void* allocate(std::size_t /*bytes*/) override { return nullptr; }
  void unpin(void* /*host*/) noexcept override {}
  void deallocate(void* /*memory*/) noexcept override {}
  bool still_pinned(void* /*host*/) override { return true; }
  bool is_idle() override { return work_done; }
  std::unique_ptr<CopyQueue> make_queue(Traffic /*traffic*/, u64* /*word*/,
                                        void* /*mapped*/) override {
    return nullptr;
  }
  std::unique_ptr<Marker> mark(Stream /*stream*/) override {
    return std::make_unique<Work>(work_done);
  }
  std::unique_ptr<Marker> mark_all() override { return mark(nullptr); }
  std::unique_ptr<Replay> record(Anchor& /*anchor*/, const Launch& /*launch*/) override {
    return nullptr;
  }
  void probe() override {
    ++probes;
    blocks_calls.wait(true);
  }
  void adopt_thread() override {}
  void check_launches() override {}
  void check_health() override {
    if (faulted) throw Error("the device has faulted");
  }

  bool work_done = false;
  bool faulted = false;
  std::atomic<int> probes{0};
  std::atomic<bool> blocks_calls{false};
};

}  // namespace hoststream::detail
