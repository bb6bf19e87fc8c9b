// The link-rate path for sparse pushes, wide records and a lone thread. writer.cuh includes this.
#pragma once

#include <hoststream/detail/publish.hpp>
#include <hoststream/detail/staging.hpp>

namespace hoststream {

template <class T>
class Writer;
template <class T, unsigned Bytes>
class BufferedWriter;

/// Room for the records of one BufferedWriter. Declare it `__shared__`, one for each group; only a
/// lone thread's may be elsewhere. It needs no initializing, and may serve one writer after another.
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
      : stage_(stage) {
    if (!writer.usable()) return;
    ring_ = writer.ring_of(detail::producer_index());
    if (group.size() == 1) {
      if (!channel_cancelled()) staged_ = 0;
      return;
    }
    in_group_ = true;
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
    const detail::Lanes lanes = converged();
    if (!in_group_ || last_to_leave(lanes)) flush(lanes);
  }

  /// Stages a record. Gives `ok`, or `cancelled` once a publication has met a cancel. A staged
  /// record is published later, or counted as dropped or discarded; it is never lost uncounted.
  HOSTSTREAM_INLINE PushResult push(const T& record) {
    if (staged_ < capacity) [[likely]] {  // A lone thread has no other warp to hide a slow branch.
      detail::store_record(next_, record);
      next_ += sizeof(T);
      if (++staged_ == capacity) [[unlikely]] flush(detail::Lanes::alone());
      return PushResult::ok;
    }
    if (!in_group_ || detail::load<detail::Scope::block>(stage_.state_.cancelled) != 0) {
      return PushResult::cancelled;
    }
    rounds(converged()).add([&](unsigned index) {
      detail::store_record(stage_.records_ + index * sizeof(T), record);
    });
    return PushResult::ok;
  }

  /// Returns once all that the group has staged so far is published or counted. Call it before
  /// waiting for the host to act on a record.
  HOSTSTREAM_INLINE void flush() { flush(converged()); }

 private:
  static constexpr unsigned capacity = Stage<T, Bytes>::capacity;
  static constexpr unsigned closed = ~0U;

  HOSTSTREAM_INLINE bool channel_cancelled() const {
    return (detail::load<detail::Scope::device>(ring_.channel->signals) & detail::cancel_bit) != 0;
  }

  HOSTSTREAM_INLINE detail::Lanes converged() const {
    return in_group_ ? detail::Lanes::sharing(&stage_) : detail::Lanes::alone();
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
    if (in_group_) {
      rounds(lanes).flush();
    } else if (staged_ != closed) {
      const bool open = detail::publish_staged<T>(ring_, detail::Lanes::alone(), stage_.records_, staged_);
      staged_ = open ? 0 : closed;
      next_ = stage_.records_;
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
  bool in_group_ = false;
  // A lone thread counts its records here, in a register, and needs no atomics. It is `closed` in a
  // group, for an unusable writer, and after a cancel.
  unsigned staged_ = closed;
  detail::Byte* next_ = stage_.records_;  // Working it out for each record would take longer.
};

}  // namespace hoststream
