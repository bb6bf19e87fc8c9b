// The owners of a Core: guards against use after a move or a fork, and forwarding.
#include <hoststream/detail/device/platform.hpp>
#include <hoststream/detail/host/raw_channel.hpp>
#include <stdexcept>
#include <utility>

#include "channel/core.hpp"
#include "system/text.hpp"

namespace hoststream::detail {

void check_use_on_host(bool for_gpu, u32 made_at_depth) {
  if (for_gpu) {
    throw std::logic_error(
        message("a writer or reader of the CUDA backend was used on the host. Pass it to a kernel, "
                "or create its channel or feed with Backend::cpu."));
  }
  if (made_at_depth != any_fork_depth && made_at_depth != fork_depth()) {
    throw std::logic_error(message("a writer or reader cannot be used in the child of a fork"));
  }
}

RawLease::RawLease(std::shared_ptr<Core> core, const RawRecords& records, u32 number,
                   u32 runs) noexcept
    : core_(std::move(core)),
      records_(records),
      number_(number),
      runs_(runs),
      outcome_(Received::records) {}

RawLease::~RawLease() {
  if (!core_) return;
  if (core_->in_forked_child()) {
    forget(core_);
  } else {
    core_->give_back(records_.partition, number_, runs_);
  }
}

void RawLease::swap(RawLease& other) noexcept {
  std::swap(core_, other.core_);
  std::swap(records_, other.records_);
  std::swap(number_, other.number_);
  std::swap(runs_, other.runs_);
  std::swap(outcome_, other.outcome_);
}

bool Tether::cancelled() const noexcept {
  const auto core = core_.lock();
  return core && core->state.cancelled;
}

void Tether::cancel() const noexcept {
  const auto core = core_.lock();
  if (core && !core->in_forked_child()) core->state.cancel();
}

void Tether::fail(std::exception_ptr failure) const noexcept {
  const auto core = core_.lock();
  if (!core || core->state.ended) return;
  core->state.fail(std::move(failure));
  core->state.cancel();
}

RawChannel::RawChannel(Cargo cargo, const Options& options, Origin origin)
    : core_(std::make_shared<Core>(cargo, options, origin)) {
  try {
    core_->start_threads();
  } catch (...) {
    shut_down();
    throw;
  }
}

RawChannel::RawChannel(RawChannel&& other) noexcept = default;

RawChannel& RawChannel::operator=(RawChannel&& other) noexcept {
  if (this != &other) {
    shut_down();
    core_ = std::move(other.core_);
  }
  return *this;
}

RawChannel::~RawChannel() { shut_down(); }

void RawChannel::shut_down() noexcept {
  if (Core* core = core_if_usable()) {
    core->shut_down();
  } else {
    forget(core_);
  }
}

Core* RawChannel::core_if_usable() const noexcept {
  return core_ && !core_->in_forked_child() ? core_.get() : nullptr;
}

Core& RawChannel::core() const {
  if (Core* core = core_if_usable()) return *core;
  throw std::logic_error(message(core_ ? "a channel cannot be used in the child of a fork"
                                       : "this channel has been moved from"));
}

RawWriter RawChannel::writer(std::optional<int> partition) { return core().writer(partition); }

void RawChannel::subscribe(RawCallback callback, SubscribeOptions options) {
  core().subscribe(std::move(callback), std::move(options));
}

RawLease RawChannel::receive(Seconds timeout, Receiving how) {
  return core().receive(timeout, how);
}
int RawChannel::fd() { return core().fd(); }
bool RawChannel::drain_for(Seconds timeout, const Streams& streams) {
  return core().drain_for(timeout, streams);
}
void RawChannel::close(const Streams& streams) { core().close(streams); }

std::optional<Stats> RawChannel::finish_for(Seconds timeout, const Streams& streams) {
  return core().finish_for(timeout, streams);
}

RawWait RawChannel::begin_drain(const Streams& streams) { return core().begin_drain(streams); }
RawWait RawChannel::begin_finish(const Streams& streams) { return core().begin_finish(streams); }

void RawChannel::request_stop() noexcept {
  if (Core* core = core_if_usable()) core->state.request_stop();
}

void RawChannel::cancel() noexcept {
  if (Core* core = core_if_usable()) core->state.cancel();
}

bool RawChannel::stop_requested() const {
  return core().state.stop_requested || core().state.producers_done;
}

Stats RawChannel::stats() const noexcept {
  const Core* core = core_if_usable();
  return core != nullptr ? core->state.stats() : Stats{};
}

std::size_t RawChannel::capacity() const { return core().state.storage->shape().capacity; }
int RawChannel::partitions() const { return core().state.options.partitions; }

}  // namespace hoststream::detail
