#pragma once

#include <atomic>
#include <hoststream/feed_options.hpp>
#include <span>
#include <vector>

#include "ring/feed_head.hpp"

namespace hoststream::detail {

/// What a channel knows of one of its feeds, to explain stalls and to notice unread records. It may
/// outlive the feed, as the words do.
struct FeedLink {
  explicit FeedLink(const FeedRing& ring)
      : words(ring.words, ring.partitions), queued(ring.partitions) {}

  [[nodiscard]] FeedStats stats() const noexcept {
    FeedStats stats;
    for (const FeedWords& partition : words) {
      stats.read += taken_of(partition);
      stats.written += head_of(partition).written();
    }
    return stats;
  }
  [[nodiscard]] u64 unread() const noexcept {
    const FeedStats now = stats();
    return now.written - now.read;
  }
  void close() const noexcept {
    for (FeedWords& partition : words) close_head(partition);
  }
  /// The last partition is the last to be closed.
  [[nodiscard]] bool closed() const noexcept { return head_of(words.back()).closed(); }

  std::span<FeedWords> words;
  std::vector<std::atomic<int>> queued;  ///< Writers that wait for their turn at a partition.
  /// Set once a reader has been made, or a writer has found no room. Records may wait until then.
  std::atomic<bool> reading_due{false};
  std::atomic<u64> first_writer{0};  ///< A thread's number.
  std::atomic<bool> several_writers{false};
};

}  // namespace hoststream::detail
