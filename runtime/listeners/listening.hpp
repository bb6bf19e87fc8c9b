#pragma once

#include <deque>
#include <exception>
#include <functional>

#include "lifecycle/lifecycle.hpp"
#include "listeners/queue.hpp"

namespace hoststream::detail {

/// One listener: its queues, and the loop that gathers records from them and calls its callback.
class Listening : Immovable {
 public:
  /// Throws std::invalid_argument for a bad option.
  Listening(Lifecycle& lifecycle, RecordFormat format, u32 partitions, RawListen callback,
            const ListenOptions& options);

  /// Delivers until the listener is closed and has nothing left, fails, or the channel is
  /// cancelled.
  void run() noexcept;
  /// Ends a listener for which `run` is over, or will never be called.
  void end() noexcept;

  // For the pollers.

  [[nodiscard]] bool blocks() const { return options_.overflow == Overflow::block; }
  [[nodiscard]] bool accepts() const { return state_ == State::listening; }
  [[nodiscard]] ListenerQueue& queue(u32 partition) { return inlets_[partition].queue; }
  /// Queues records that are about to be appended to `chunk`.
  void expect(const std::shared_ptr<Chunk>& chunk, const Span& span);
  /// Frees a chunk, if this listener may drop records and has queued any.
  bool shed(u32 partition);
  /// Counts records as dropped that were never queued.
  void miss(const RawRecords& records);
  /// Wakes the listener for records that have been appended, unless it wants more of them first.
  void announce(const Span& appended);
  /// Wakes the listener, and waits a little for it to make room.
  void await_room(const std::function<bool()>& has_room);

  // For any thread.

  enum class State : std::uint8_t {
    listening,
    input_ended,  ///< The channel has no more records.
    detached,
    dismissed  ///< Its own callback has detached it, and may free what the next call would use.
  };
  /// Takes no more records. Those in the queues are still delivered, unless it is dismissed, or
  /// is a dropping listener that is detached.
  void close(State why) noexcept;
  /// Makes it look whether the channel is cancelled.
  void wake() noexcept { arrivals_.ring(); }
  /// Has the records that were queued so far delivered without delay. The result tells whether that
  /// is done.
  std::function<bool()> flush();
  /// When the call began that is now handling records of this partition, or 0.
  [[nodiscard]] u64 call_began(u32 partition) const { return inlets_[partition].call_began; }
  [[nodiscard]] ListenerStats stats() const noexcept;
  [[nodiscard]] bool detached() const { return state_ >= State::detached; }
  /// True if the channel was cancelled before its end.
  [[nodiscard]] bool cut_short() const;
  /// True once `run` is over, and the callback is destroyed.
  [[nodiscard]] bool ended() const { return ended_; }
  /// What the callback has thrown. It may be read once the listener has ended.
  [[nodiscard]] const std::exception_ptr& failure() const { return failure_; }

 private:
  struct alignas(max_record_bytes) Page {
    std::array<Byte, max_record_bytes> bytes;
  };

  /// All that the listener has for one partition.
  struct Inlet {
    Inlet(int partition, RecordFormat format, std::size_t capacity_bytes)
        : queue(partition, format, capacity_bytes) {}

    ListenerQueue queue;
    std::atomic<u64> wake_at{0};  ///< The sequence number that completes what is being gathered.
    std::atomic<u64> arrived_at{
        0};  ///< The time of the first record since the listener last looked.
    std::atomic<u64> flush_until{0};
    std::atomic<u64> delivered{0};
    std::atomic<u64> call_began{0};
    // The rest belongs to the listener's thread.
    std::vector<Page> pages;
    Span gathered;
    u64 oldest_at = 0;  ///< When the first of the gathered records came.
  };

  /// These two return true if there was anything to do.
  bool serve_all(bool flush);
  bool serve(Inlet& inlet, bool flush);
  void take_pieces(Inlet& inlet);
  void skip_to_newest(Inlet& inlet);
  void gather(Inlet& inlet, const Span& more);
  void deliver_gathered(Inlet& inlet);
  void call(Inlet& inlet, const RawRecords& records);
  [[nodiscard]] bool suffices(std::size_t records, std::size_t bytes) const;
  [[nodiscard]] Seconds time_until_due() const;
  [[nodiscard]] Seconds time_left(const Inlet& inlet) const;
  [[nodiscard]] bool gives_up() const {
    return cut_short() || state_ >= (blocks() ? State::dismissed : State::detached);
  }

  Lifecycle& lifecycle_;
  const RecordFormat format_;
  const ListenOptions options_;
  RawListen callback_;
  std::deque<Inlet> inlets_;
  std::deque<Piece> pieces_;
  std::atomic<State> state_{State::listening};
  Doorbell arrivals_;
  Doorbell room_;
  std::atomic<u64> dropped_{0};
  // These two are written before `ended_`.
  ListenerStats final_stats_;
  std::exception_ptr failure_;
  std::atomic<bool> ended_{false};
};

}  // namespace hoststream::detail
