// The owners of a FeedWriting: guards against use after a move or a fork, and forwarding.
#include <hoststream/detail/device/platform.hpp>
#include <hoststream/detail/host/raw_feed.hpp>
#include <stdexcept>
#include <utility>

#include "feed/writing.hpp"
#include "lifecycle/waits.hpp"
#include "system/arguments.hpp"

namespace hoststream::detail {
namespace {

[[noreturn]] void refuse_forked_child() {
  throw std::logic_error(message("a feed cannot be used in the child of a fork"));
}

}  // namespace

void refuse_to_choose_a_partition() {
  throw std::logic_error(
      message("a host thread must say which partition of a feed it reads: use "
              "Feed::reader(partition) or Reader::partition(index)"));
}

RawReservation::~RawReservation() {
  if (!writing_) return;
  if (writing_->core()->in_forked_child()) {
    forget(writing_);
  } else {
    writing_->pass_turn(partition_);
  }
}

void RawReservation::commit(std::size_t count) {
  if (count > outcome_.count) {
    throw std::logic_error(
        message("cannot commit ", count, " records of a reservation that has ", outcome_.count));
  }
  if (count != 0) {
    if (writing_->core()->in_forked_child()) refuse_forked_child();
    writing_->publish(partition_, count);
  }
  *this = {};
}

void RawReservation::swap(RawReservation& other) noexcept {
  std::swap(writing_, other.writing_);
  std::swap(partition_, other.partition_);
  std::swap(data_, other.data_);
  std::swap(outcome_, other.outcome_);
}

RawFeed::RawFeed(std::size_t record_bytes, const FeedOptions& options, RawChannel* channel)
    : writing_(std::make_shared<FeedWriting>(record_bytes, options,
                                             channel != nullptr ? channel->core() : nullptr)) {}

RawFeed::RawFeed(RawFeed&& other) noexcept = default;

RawFeed& RawFeed::operator=(RawFeed&& other) noexcept {
  if (this != &other) {
    shut_down();
    writing_ = std::move(other.writing_);
  }
  return *this;
}

RawFeed::~RawFeed() { shut_down(); }

void RawFeed::shut_down() noexcept { usable() ? writing_->shut_down() : forget(writing_); }

bool RawFeed::usable() const noexcept { return writing_ && !writing_->core()->in_forked_child(); }

FeedWriting& RawFeed::writing() const {
  if (usable()) return *writing_;
  if (writing_) refuse_forked_child();
  throw std::logic_error(message("this feed has been moved from"));
}

RawReader RawFeed::reader(std::optional<int> partition) { return writing().reader(partition); }

WriteResult RawFeed::write(const void* records, std::size_t count, int partition, Seconds timeout) {
  FeedWriting& feed = writing();
  return feed.write(records, count, validated_partition(partition, feed.ring().partitions),
                    timeout);
}

RawReservation RawFeed::reserve(std::size_t most, int partition, Seconds timeout) {
  RawReservation made;
  made.partition_ = validated_partition(partition, ring().partitions);
  made.outcome_ = writing_->reserve(most, made.partition_, timeout);
  if (made.outcome_) {
    made.writing_ = writing_;
    made.data_ = writing_->next_slot(made.partition_);
  }
  return made;
}

void RawFeed::close() noexcept {
  if (usable()) writing_->close();
}

void RawFeed::watch(const Streams& streams) { writing().core()->close(streams); }

std::optional<FeedStats> RawFeed::finish_for(Seconds timeout, const Streams& streams) {
  writing().close();
  if (!Finish(writing_->core(), timeout, streams).resume(timeout)) return std::nullopt;
  return writing_->stats();
}

RawWait RawFeed::begin_finish(const Streams& streams) {
  writing().close();
  return sliced(std::make_shared<Finish>(writing_->core(), forever, streams));
}

void RawFeed::request_stop() noexcept {
  if (usable()) writing_->core()->lifecycle().request(Request::stop);
}

void RawFeed::cancel() noexcept {
  if (usable()) writing_->core()->lifecycle().request(Request::cancel);
}

FeedStats RawFeed::stats() const noexcept { return usable() ? writing_->stats() : FeedStats{}; }

const FeedRing& RawFeed::ring() const { return writing().ring(); }

}  // namespace hoststream::detail
