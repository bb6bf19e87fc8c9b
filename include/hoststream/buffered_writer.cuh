// The link-rate path for sparse pushes, wide records and a lone thread. writer.cuh includes this.
#pragma once

#include <hoststream/detail/publish.hpp>
#include <hoststream/detail/staging.hpp>

namespace hoststream {

template <class T>
class Writer;
template <class T, unsigned Bytes>
class BufferedWriter;

/// Room for the records of one BufferedWriter. Declare it `__shared__`, one for each group; it
/// needs no initializing, and may serve one BufferedWriter after another.
template <class T, unsigned Bytes = 4096>
class Stage {
  static_assert(sizeof(T) <= Bytes, "a Stage must hold at least one record");

  HOSTSTREAM_HOST_DEVICE static constexpr unsigned fitting() {
    unsigned records = detail::max_claim;
    while (records > Bytes / sizeof(T)) records /= 2;
    return records;
  }

 public:
  /// Records in one publication: as many as fit in `Bytes`, rounded down to a power of two.
  static constexpr unsigned capacity = fitting();

 private:
  friend class BufferedWriter<T, Bytes>;
  alignas(16) detail::Byte records_[capacity * sizeof(T)];
  detail::StageState state_;
};

/// Gathers a group's records in a Stage and publishes them a stage at a time.
///
///     __shared__ hoststream::Stage<Hit> stage;
///     hoststream::BufferedWriter buffered(cg::this_thread_block(), out, stage);
///     if (hit) buffered.push(*hit);
///
/// Only construction is collective. `push`, `flush` and destruction tolerate any divergence, and
/// the last member to leave publishes what is left.
template <class T, unsigned Bytes = 4096>
class BufferedWriter {
 public:
  /// Every thread of `group` must call this, with the same writer and stage. The group is a thread
  /// block, a tile of one, or SingleThread; on the CPU backend, anything with `size`, `thread_rank`
  /// and `sync`.
  HOSTSTREAM_EITHER_SIDE
  template <class Group>
  HOSTSTREAM_INLINE BufferedWriter(const Group& group, const Writer<T>& writer,
                                   Stage<T, Bytes>& stage)
      : stage_(stage), alone_(group.size() == 1) {
    if (!writer.usable()) {
      cancelled_ = true;
      usable_ = false;
      return;
    }
    ring_ = writer.ring_of(detail::producer_index());
    if (alone_) {
      cancelled_ = channel_cancelled();
      return;
    }
    group.sync();  // The stage's last user may still be publishing.
    if (group.thread_rank() == 0) {
      detail::StageState& state = stage.state_;
      // Starting just below the wrap puts it on the path of every run, not only of long ones.
      state.head = state.open = 0 - 2 * capacity;
      state.filled = 0;
      state.members = group.size();
      state.cancelled = channel_cancelled() ? 1 : 0;
      state.producer = detail::producer_index();
    }
    group.sync();
    // On a GPU, a block's threads have the same index anyway.
    if constexpr (!detail::on_gpu) ring_ = writer.ring_of(stage.state_.producer);
  }

  BufferedWriter(const BufferedWriter&) = delete;
  BufferedWriter& operator=(const BufferedWriter&) = delete;

  HOSTSTREAM_INLINE ~BufferedWriter() {
    if (!usable_) return;
    const detail::Lanes lanes = converged();
    if (alone_ || last_to_leave(lanes)) flush(lanes);
  }

  /// Stages a record. Gives `ok`, or `cancelled` once a publication has met a cancel. A staged
  /// record is published later, or counted as dropped or discarded; it is never lost uncounted.
  HOSTSTREAM_INLINE PushResult push(const T& record) {
    if (cancelled_) return PushResult::cancelled;
    const auto write = [&](unsigned index) {
      detail::store_record(stage_.records_ + index * sizeof(T), record);
    };
    if (alone_) {
      write(staged_);
      if (++staged_ == capacity) flush(detail::Lanes::alone());
    } else {
      if (detail::load<detail::Scope::block>(stage_.state_.cancelled) != 0) {
        return PushResult::cancelled;
      }
      rounds(converged()).add(write);
    }
    return PushResult::ok;
  }

  /// Returns once all that the group has staged so far is published or counted. Call it before
  /// waiting for the host to act on a record.
  HOSTSTREAM_INLINE void flush() {
    if (usable_) flush(converged());
  }

 private:
  static constexpr unsigned capacity = Stage<T, Bytes>::capacity;

  HOSTSTREAM_INLINE bool channel_cancelled() const {
    return (detail::load<detail::Scope::device>(ring_.channel->signals) & detail::cancel_bit) != 0;
  }

  HOSTSTREAM_INLINE detail::Lanes converged() const {
    return alone_ ? detail::Lanes::alone() : detail::Lanes::sharing(&stage_);
  }

  HOSTSTREAM_INLINE auto rounds(const detail::Lanes& lanes) {
    const auto publish = [this, lanes](unsigned count) {
      if (!detail::publish_staged<T>(ring_, lanes, stage_.records_, count) && lanes.leads()) {
        detail::store<detail::Scope::block>(stage_.state_.cancelled, 1U);
      }
    };
    return detail::Rounds<capacity, decltype(publish)>(stage_.state_, lanes, publish);
  }

  HOSTSTREAM_INLINE void flush(const detail::Lanes& lanes) {
    if (alone_) {
      if (!detail::publish_staged<T>(ring_, lanes, stage_.records_, staged_)) cancelled_ = true;
      staged_ = 0;
    } else {
      rounds(lanes).flush();
    }
  }

  HOSTSTREAM_INLINE bool last_to_leave(const detail::Lanes& lanes) {
    unsigned members = 0;
    lanes.sync();
    if (lanes.leads()) {
      // The last to leave acquires every other member's places, and so flushes them all.
      members = detail::fetch_add<detail::Scope::block, detail::Order::acq_rel>(
          stage_.state_.members, 0 - lanes.size());
    }
    return lanes.from_leader(members) == lanes.size();
  }

  detail::Ring ring_{};
  Stage<T, Bytes>& stage_;
  bool alone_;  // A lone thread keeps the next two in registers, and uses no atomics.
  unsigned staged_ = 0;
  bool cancelled_ = false;
  bool usable_ = true;
};

}  // namespace hoststream
