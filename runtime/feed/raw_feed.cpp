// The owners of a FeedCore: guards against use after a move or a fork, and forwarding.
#include <hoststream/detail/device/platform.hpp>
#include <hoststream/detail/host/raw_feed.hpp>
#include <stdexcept>
#include <utility>

#include "channel/options.hpp"
#include "feed/feed_core.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

[[noreturn]] void refuse_forked_child() {
  throw std::logic_error(message("a feed cannot be used in the child of a fork"));
}

Options options_of_own_channel(const FeedOptions& feed) {
  const Options defaults;
  return {.backend = feed.backend.value_or(defaults.backend),
          .device = feed.device,
          .stall_timeout = feed.stall_timeout.value_or(defaults.stall_timeout),
          .on_stall = feed.on_stall};
}

}  // namespace

void refuse_to_choose_a_partition() {
  throw std::logic_error(
      message("a host thread must say which partition of a feed it reads: use "
              "Feed::reader(partition) or Reader::partition(index)"));
}

RawReservation::~RawReservation() {
  if (!core_) return;
  if (core_->channel().in_forked_child()) {
    forget(core_);
  } else {
    core_->pass_turn(partition_);
  }
}

void RawReservation::commit(std::size_t count) {
  if (count > outcome_.count) {
    throw std::logic_error(
        message("cannot commit ", count, " records of a reservation that has ", outcome_.count));
  }
  if (count != 0) {
    if (core_->channel().in_forked_child()) refuse_forked_child();
    core_->publish(partition_, count);
  }
  *this = {};
}

void RawReservation::swap(RawReservation& other) noexcept {
  std::swap(core_, other.core_);
  std::swap(partition_, other.partition_);
  std::swap(data_, other.data_);
  std::swap(outcome_, other.outcome_);
}

RawFeed::RawFeed(std::size_t record_bytes, const FeedOptions& options, RawChannel* channel) {
  validate(record_bytes, options, channel != nullptr ? &channel->core().state.options : nullptr);
  if (channel == nullptr) {
    channel =
        &own_channel_.emplace(Cargo{Cargo::nothing, 1}, options_of_own_channel(options), Origin{});
  }
  core_ = std::make_shared<FeedCore>(channel->core_, FeedShape(record_bytes, options));
}

RawFeed::RawFeed(RawFeed&& other) noexcept = default;

RawFeed& RawFeed::operator=(RawFeed&& other) noexcept {
  if (this != &other) {
    shut_down();
    own_channel_ = std::move(other.own_channel_);
    core_ = std::move(other.core_);
  }
  return *this;
}

RawFeed::~RawFeed() { shut_down(); }

void RawFeed::shut_down() noexcept {
  own_channel_.reset();  // First, so that readers do not take a cancel for the end.
  if (FeedCore* core = core_if_usable()) {
    core->close();
  } else {
    forget(core_);
  }
}

FeedCore* RawFeed::core_if_usable() const noexcept {
  return core_ && !core_->channel().in_forked_child() ? core_.get() : nullptr;
}

FeedCore& RawFeed::core() const {
  if (FeedCore* core = core_if_usable()) return *core;
  if (core_) refuse_forked_child();
  throw std::logic_error(message("this feed has been moved from"));
}

RawReader RawFeed::reader(std::optional<int> partition) { return core().reader(partition); }

WriteResult RawFeed::write(const void* records, std::size_t count, int partition, Seconds timeout) {
  FeedCore& feed = core();
  return feed.write(records, count, validated_partition(partition, feed.ring().partitions),
                    timeout);
}

RawReservation RawFeed::reserve(std::size_t most, int partition, Seconds timeout) {
  RawReservation made;
  made.partition_ = validated_partition(partition, ring().partitions);
  made.outcome_ = core_->reserve(most, made.partition_, timeout);
  if (made.outcome_) {
    made.core_ = core_;
    made.data_ = core_->next_slot(made.partition_);
  }
  return made;
}

void RawFeed::close() noexcept {
  if (FeedCore* core = core_if_usable()) core->close();
}

void RawFeed::watch(const Streams& streams) { core().channel().close(streams); }

std::optional<FeedStats> RawFeed::finish_for(Seconds timeout, const Streams& streams) {
  core().close();
  if (!core_->channel().finish_for(timeout, streams)) return std::nullopt;
  return core_->stats();
}

RawWait RawFeed::begin_finish(const Streams& streams) {
  core().close();
  return core_->channel().begin_finish(streams);
}

void RawFeed::request_stop() noexcept {
  if (const FeedCore* core = core_if_usable()) core->channel().state.request_stop();
}

void RawFeed::cancel() noexcept {
  if (const FeedCore* core = core_if_usable()) core->channel().state.cancel();
}

FeedStats RawFeed::stats() const noexcept {
  const FeedCore* core = core_if_usable();
  return core != nullptr ? core->stats() : FeedStats{};
}

const FeedRing& RawFeed::ring() const { return core().ring(); }

}  // namespace hoststream::detail
