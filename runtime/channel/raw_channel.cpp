// The owners of a ChannelPort: guards against use after a move or a fork, and forwarding.
#include <hoststream/detail/device/signals.hpp>
#include <hoststream/detail/host/raw_channel.hpp>
#include <stdexcept>
#include <utility>

#include "channel/drain.hpp"
#include "system/arguments.hpp"

namespace hoststream::detail {

void check_use_on_host(u64 handle) {
  if ((handle & handle_for_gpu) != 0) {
    throw std::logic_error(
        message("a writer or reader of the CUDA backend was used on the host. Pass it to a kernel, "
                "or create its channel or feed with Backend::cpu."));
  }
  if (anchor_of(handle).fork_depth != fork_depth()) {
    throw std::logic_error(message("a writer or reader cannot be used in the child of a fork"));
  }
}

RawLease::RawLease(std::shared_ptr<ChannelPort> port, const RawRecords& records, u32 number,
                   u32 runs) noexcept
    : port_(std::move(port)),
      records_(records),
      number_(number),
      runs_(runs),
      outcome_(Received::records) {}

RawLease::~RawLease() {
  if (!port_) return;
  if (port_->core().in_forked_child()) {
    forget(port_);
  } else {
    port_->give_back(records_.partition, number_, runs_);
  }
}

void RawLease::swap(RawLease& other) noexcept {
  std::swap(port_, other.port_);
  std::swap(records_, other.records_);
  std::swap(number_, other.number_);
  std::swap(runs_, other.runs_);
  std::swap(outcome_, other.outcome_);
}

RawChannel::RawChannel(RecordFormat format, const Options& options, Origin origin)
    : port_(ChannelPort::start({"a channel", format, origin}, options)) {}

RawChannel::RawChannel(RawChannel&& other) noexcept = default;

RawChannel& RawChannel::operator=(RawChannel&& other) noexcept {
  if (this != &other) {
    shut_down();
    port_ = std::move(other.port_);
  }
  return *this;
}

RawChannel::~RawChannel() { shut_down(); }

void RawChannel::shut_down() noexcept { usable() ? port_->shut_down() : forget(port_); }

bool RawChannel::usable() const noexcept { return port_ && !port_->core().in_forked_child(); }

ChannelPort& RawChannel::port() const {
  if (usable()) return *port_;
  throw std::logic_error(message(port_ ? "a channel cannot be used in the child of a fork"
                                       : "this channel has been moved from"));
}

std::shared_ptr<Core> RawChannel::core() const { return port().core().shared_from_this(); }

WeakChannel RawChannel::weak() const noexcept {
  return port_ ? WeakChannel(port_->core().weak_from_this()) : WeakChannel();
}

u64 RawChannel::writer(std::optional<int> partition) { return port().writer(partition); }

void RawChannel::subscribe(RawCallback callback, SubscribeOptions options) {
  port().subscribe(std::move(callback), std::move(options));
}

std::shared_ptr<ListenerThread> RawChannel::listen(RawListen callback,
                                                   const ListenOptions& options) {
  return port().listen(std::move(callback), options);
}

RawLease RawChannel::receive(Seconds timeout, Receiving how) {
  return port().receive(port_, timeout, how);
}
int RawChannel::fd() { return port().fd(); }
void RawChannel::close(const Streams& streams) { port().core().close(streams); }

bool RawChannel::drain_for(Seconds timeout, const Streams& streams) {
  return Drain(port(), timeout, streams).resume(timeout);
}

std::optional<Stats> RawChannel::finish_for(Seconds timeout, const Streams& streams) {
  const auto kept = core();
  return Finish(kept, timeout, streams).resume(timeout) ? kept->lifecycle().outcome()
                                                        : std::nullopt;
}

RawWait RawChannel::begin_drain(const Streams& streams) {
  return sliced(std::make_shared<Drain>(port(), forever, streams));
}

RawWait RawChannel::begin_finish(const Streams& streams) {
  return sliced(std::make_shared<Finish>(core(), forever, streams));
}

void RawChannel::request_stop() noexcept {
  if (usable()) port_->core().lifecycle().request(Request::stop);
}

void RawChannel::cancel() noexcept {
  if (usable()) port_->core().lifecycle().request(Request::cancel);
}

bool RawChannel::stop_requested() const {
  const Lifecycle& lifecycle = port().core().lifecycle();
  if (port().has_slices_on_host()) return look_for_stop(port().handle());
  if (lifecycle.requested(Request::stop))
    store<Scope::system>(lifecycle.signals().status->stop_seen, u64{1});
  return lifecycle.requested(Request::stop) || lifecycle.kernels_gone();
}

bool RawChannel::paused() const {
  return port().has_slices_on_host() && is_pause(signals_of(port().handle()));
}

Stats RawChannel::stats() const noexcept {
  if (!usable()) return {};
  port_->core().ending().count_late_pushes();
  return port_->core().lifecycle().stats();
}

Stats RawChannel::partition_stats(int partition) const {
  ChannelPort& channel = port();
  const u32 index = validated_partition(partition, channel.partitions());
  channel.core().ending().count_late_pushes();
  return channel.core().lifecycle().stats_with(channel.counts_of(channel.partition(index)));
}

std::size_t RawChannel::capacity() const { return port().config().capacity; }
int RawChannel::partitions() const { return static_cast<int>(port().partitions()); }

}  // namespace hoststream::detail
