#include "feed/port.hpp"

#include <algorithm>

#include "feed/head.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

constexpr u64 several = ~u64{0};

}  // namespace

FeedPort::FeedPort(Core& core, const FeedConfig& config, std::optional<Signals> channel)
    : lifecycle_(core.lifecycle()),
      storage_(core.settings().pool->lend<FeedStorage>(config)),
      controls_(storage_->host_ring().host, config.partitions),
      queued_(config.partitions) {
  storage_->initialize(channel.value_or(storage_->signals()), core.settings().stall_timeout);
}

FeedStats FeedPort::stats() const noexcept {
  FeedStats stats;
  for (const FeedHostControl& control : controls_) {
    stats.read += taken_of(control);
    stats.written += written_of(control);
  }
  return stats;
}

u64 FeedPort::unread() const noexcept {
  const FeedStats now = stats();
  return now.written - now.read;
}

void FeedPort::close() noexcept {
  const std::scoped_lock lock(closing_mutex_);
  closed_ = true;
  if (lifecycle_.slicing() != Slicing::running) show_end(true);
}

void FeedPort::show_end(bool shown) noexcept {
  for (FeedHostControl& control : controls_) shown ? close_head(control) : reopen_head(control);
  end_shown_ = shown;
}

bool FeedPort::prepare_slice() {
  const std::scoped_lock lock(closing_mutex_);
  // A write that began before the close is either counted by the second look, or refused.
  if (closed_ && !end_shown_ && unread() == 0) show_end(true);
  if (end_shown_ && unread() != 0) show_end(false);
  return end_shown_;
}

void FeedPort::note_writer(u64 thread) {
  u64 known = only_writer_;
  if (known == thread || known == several) return;
  if (known != 0 || !only_writer_.compare_exchange_strong(known, thread)) only_writer_ = several;
}

void FeedPort::on_producers_done() {
  if (lifecycle_.requested(Request::stop)) return;
  // A write is either counted here, or refused.
  for (FeedHostControl& control : controls_) close_head(control);
  if (const u64 left = unread(); left != 0 && !lifecycle_.requested(Request::stop)) {
    lifecycle_.fail(std::make_exception_ptr(Error(
        message("the readers of a feed have ended, and left ", left, " records unread. Read every ",
                "partition to its end, and name every stream that reads; to leave early, request a "
                "stop."))));
  }
}

bool FeedPort::spent() const {
  if (!orphaned_) return false;
  return lifecycle_.requested(Request::stop) || lifecycle_.kernels_gone() ||
         (end_shown_ && unread() == 0);
}

/// True if every reader has long waited for a record, and the only thread that has written any
/// waits for the kernel.
bool FeedPort::waits_for_itself() const {
  const u64 writer = only_writer_;
  if (closed_ || writer == 0 || writer != lifecycle_.waiting_thread()) return false;
  return std::ranges::all_of(controls_, [](const FeedHostControl& control) {
    return load<Scope::system>(control.parked) == written_of(control) + 1;
  });
}

Sample FeedPort::sample(u32 partition, const Sample& /*last*/, Overview& overview) {
  if (overview.kernel_blocked || lifecycle_.requested(Request::stop) || lifecycle_.kernels_gone()) {
    return {};
  }
  const u64 taken = taken_of(controls_[partition]);
  const u64 written = written_of(controls_[partition]);
  if (written != taken && reading_due_) return {StallCause::reader, {taken}};
  if (queued_[partition] > 0) return {StallCause::reservation, {written}};
  if (partition != 0 || !waits_for_itself()) return {};
  // Other threads of the kernel may still be at work.
  return {StallCause::open_feed, {stats().written, overview.results}};
}

const char* FeedPort::explain(StallCause cause) const {
  switch (cause) {
    case StallCause::reader:
      return "records are waiting, but no kernel reads them. Launch it before you write more than "
             "the feed holds, and give every partition a block that is resident. If it may exit, "
             "call watch(stream) after the launch, and writes will throw.";
    case StallCause::reservation:
      return "a writer waits for its turn, but a reservation has not been committed or destroyed.";
    default:
      return "the kernel waits for records, but the only thread that has written any waits for the "
             "kernel. Close the feed first, and flush a BufferedWriter before each read.";
  }
}

}  // namespace hoststream::detail
