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
/// lone thread's may be elsewhere. It needs no initializing, and may serve one writer of that
/// group after another.
template <class T, unsigned Bytes = 4096>
class Stage {
  static_assert(sizeof(T) <= Bytes, "a Stage must hold at least one record");
  static_assert(!detail::is_message<T>, "messages are not staged: use Writer::push");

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
      open_ = !channel_cancelled();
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
      detail::StageBarrier::start(state.barrier, capacity);
    }
    group.sync();
    // On a GPU, a block's threads have the same index anyway.
    if constexpr (!detail::on_gpu) ring_ = writer.ring_of(stage.state_.producer);
  }

  BufferedWriter(const BufferedWriter&) = delete;
  BufferedWriter& operator=(const BufferedWriter&) = delete;

  HOSTSTREAM_INLINE ~BufferedWriter() {
    if (in_group_) {
      rounds().leave();
    } else {
      flush();
    }
  }

  /// Stages a record. Gives `ok`, or `cancelled` once a publication has met a cancel. A staged
  /// record is published later, or counted as dropped or discarded; it is never lost uncounted.
  HOSTSTREAM_INLINE PushResult push(const T& record) {
    if (!in_group_) return push_alone(record);
    if (detail::load<detail::Scope::block>(stage_.state_.cancelled) != 0) {
      return PushResult::cancelled;
    }
    rounds().add(
        [&](unsigned index) { detail::store_record(stage_.records_ + index * sizeof(T), record); });
    return PushResult::ok;
  }

  /// Returns once all that the group has staged so far is published or counted. Call it before
  /// waiting for the host to act on a record.
  HOSTSTREAM_INLINE void flush() {
    if (in_group_) {
      rounds().flush();
    } else {
      next_ -= staged_ * sizeof(T);
      open_ =
          open_ && detail::publish_staged<T>(ring_, detail::OneLane{}, stage_.records_, staged_);
      staged_ = 0;
    }
  }

 private:
  static constexpr unsigned capacity = Stage<T, Bytes>::capacity;

  // No other warp hides a lone thread's branches, so this has only one.
  HOSTSTREAM_INLINE PushResult push_alone(const T& record) {
    const PushResult result = open_ ? PushResult::ok : PushResult::cancelled;
    if (open_) detail::store_record(next_, record);
    next_ += sizeof(T);
    if (++staged_ == capacity) flush();
    return result;
  }

  HOSTSTREAM_INLINE bool channel_cancelled() const {
    return (detail::load<detail::Scope::device>(ring_.channel->signals) & detail::cancel_bit) != 0;
  }

  HOSTSTREAM_INLINE auto rounds() {
    const detail::Lanes lanes = detail::Lanes::sharing(&stage_);
    const auto publish = [this, lanes](unsigned count) {
      if (!detail::publish_staged<T>(ring_, lanes, stage_.records_, count) && lanes.leads()) {
        detail::store<detail::Scope::block>(stage_.state_.cancelled, 1U);
      }
    };
    return detail::Rounds<capacity, decltype(publish)>(stage_.state_, lanes, publish);
  }

  detail::Ring ring_{};
  Stage<T, Bytes>& stage_;
  bool in_group_ = false;
  // A lone thread keeps its state here, in registers, and needs no atomics.
  bool open_ = false;
  unsigned staged_ = 0;
  detail::Byte* next_ = stage_.records_;
};

}  // namespace hoststream
