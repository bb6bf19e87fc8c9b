// Sends records in batches, which is faster when few lanes push, when records are wide, or when one
// thread produces them all. writer.cuh includes this header.
#pragma once

#include <hoststream/detail/device/members.hpp>
#include <hoststream/detail/device/publish.hpp>
#include <hoststream/detail/device/staging.hpp>

namespace hoststream {

template <class T>
class Writer;
template <class T, unsigned Bytes>
class BufferedWriter;

/// The buffer in which a BufferedWriter gathers records before it sends them. Declare it
/// `__shared__`, one for each group; only a stage that a single thread uses may be elsewhere. It
/// needs no initializing, and the same group may use it for one BufferedWriter after another.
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
  /// How many records the stage holds, and so are sent together. It is as many as fit in `Bytes`,
  /// rounded down to a power of two, and 8,192 at most.
  static constexpr unsigned capacity = fitting();

 private:
  friend class BufferedWriter<T, Bytes>;
  alignas(16) detail::Byte records_[capacity * sizeof(T)];
  detail::StageState state_;
};

/// Gathers a group's records in a Stage, and sends them to the channel whenever the stage is full.
///
///     __shared__ hoststream::Stage<Hit> stage;
///     hoststream::BufferedWriter buffered(cg::this_thread_block(), out, stage);
///     if (hit) buffered.push(*hit);
///
/// The group's threads construct it together. After that, they may push, flush and destroy it
/// however they diverge. The last thread to destroy its writer sends what is left in the stage.
template <class T, unsigned Bytes = 4096>
class BufferedWriter {
 public:
  /// Every thread of `group` must call this constructor, unless it has returned from the kernel.
  /// Threads that pass the same stage share it, and must pass the same writer. The group is any
  /// cooperative group, or SingleThread. On the CPU backend, it is anything with `size`,
  /// `thread_rank` and `sync`.
  HOSTSTREAM_EITHER_SIDE
  template <class Group>
  HOSTSTREAM_INLINE BufferedWriter(const Group& group, const Writer<T>& writer,
                                   Stage<T, Bytes>& stage)
      : stage_(stage) {
    if (!detail::usable_here(writer.handle())) return;
    handle_ = handle_for(writer, detail::producer_index());
    const detail::Members<Group> members(group);
    if (members.size() == 1) {
      open_ = !cancelled();
    } else {
      join(members, writer);
    }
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

  /// Puts a record into the stage. Returns `ok`, or `cancelled` once an attempt to send the stage
  /// has found the channel cancelled. A staged record is sent later, or is counted as dropped or
  /// discarded; it is never lost without being counted.
  HOSTSTREAM_INLINE PushResult push(const T& record) {
    if (!in_group_) return push_alone(record);
    if (detail::load<detail::Scope::block>(stage_.state_.cancelled) != 0) {
      detail::count_unstaged(handle_, 1);
      return PushResult::cancelled;
    }
    rounds().add(
        [&](unsigned index) { detail::store_record(stage_.records_ + index * sizeof(T), record); });
    return PushResult::ok;
  }

  /// Sends what the group has staged so far, and returns once those records are in the ring or have
  /// been counted as lost. Call it before you wait for the host to act on a record.
  HOSTSTREAM_INLINE void flush() {
    if (in_group_) {
      rounds().flush();
    } else if (staged_ != 0) {
      next_ -= staged_ * sizeof(T);
      if (!open_) detail::count_unstaged(handle_, staged_);
      open_ =
          open_ && detail::publish_staged<T>(handle_, detail::OneLane{}, stage_.records_, staged_);
      staged_ = 0;
    }
  }

 private:
  static constexpr unsigned capacity = Stage<T, Bytes>::capacity;

  /// The stage counts the threads that come to it, and the first of them sets it up. Neither the
  /// group's size nor its ranks would do: threads may have returned, and each block of a cluster or
  /// a grid has a stage of its own.
  template <class Members>
  HOSTSTREAM_INLINE void join(const Members& members, const Writer<T>& writer) {
    using namespace detail;
    StageState& state = stage_.state_;
    in_group_ = in_shared_memory(&state.head);  // With `&stage_`, nvcc 13.0 can fail to compile.
    if (!in_group_) report(handle_, Misuse::stage_not_shared);
    members.sync();  // The stage's last user may still be publishing.
    const Lanes lanes = Lanes::sharing(&stage_);
    const bool speaks = in_group_ && lanes.leads();
    if (speaks) store<Scope::block>(state.members, 0U);
    members.sync();
    if (speaks && fetch_add<Scope::block>(state.members, lanes.size()) == 0) {
      // Starting just below the wrap puts it on the path of every run, not only of long ones.
      state.head = state.open = 0 - 2 * capacity;
      state.filled = state.pulse = 0;
      state.cancelled = cancelled() ? 1 : 0;
      if constexpr (!on_gpu) state.producer = producer_index();
      StageBarrier::start(state.barrier, capacity);
    }
    members.sync();
    // On a GPU, the threads of a block have the same partition anyway.
    if constexpr (!on_gpu) handle_ = handle_for(writer, state.producer);
  }

  HOSTSTREAM_INLINE static unsigned long long handle_for(const Writer<T>& writer,
                                                         unsigned producer) {
    return detail::with_partition(writer.handle(),
                                  detail::partition_index(writer.handle(), producer));
  }

  HOSTSTREAM_INLINE bool cancelled() const {
    using namespace detail;
    const Cursor gate = load_gate(*Target(handle_).control);
    return (gate & gate_cancelled) != 0 || (signals_of(handle_) & cancel_bit) != 0;
  }

  // A lone thread has no other warps to hide the cost of its branches, so this has only one branch.
  HOSTSTREAM_INLINE PushResult push_alone(const T& record) {
    const PushResult result = open_ ? PushResult::ok : PushResult::cancelled;
    if (open_) detail::store_record(next_, record);
    next_ += sizeof(T);
    if (++staged_ == capacity) flush();
    return result;
  }

  HOSTSTREAM_INLINE auto rounds() {
    using namespace detail;
    const Lanes lanes = Lanes::sharing(&stage_);
    const auto publish = [this, lanes](unsigned count) {
      StageState& state = stage_.state_;
      if (!publish_staged<T>(handle_, lanes, stage_.records_, count, &state.pulse) &&
          lanes.leads()) {
        store<Scope::block>(state.cancelled, 1U);
      }
    };
    return Rounds<capacity, decltype(publish)>(stage_.state_, lanes, publish);
  }

  unsigned long long handle_ = 0;  // That of one partition.
  Stage<T, Bytes>& stage_;
  bool in_group_ = false;
  // A lone thread keeps its state here, in registers, and needs no atomics.
  bool open_ = false;
  unsigned staged_ = 0;
  detail::Byte* next_ = stage_.records_;
};

}  // namespace hoststream
