// The device side of a channel. It also compiles with a plain C++ compiler, for the CPU backend.
#pragma once

#include <hoststream/buffered_writer.cuh>
#include <hoststream/detail/device/members.hpp>
#include <hoststream/detail/device/publish.hpp>
#include <hoststream/detail/device/signals.hpp>
#include <hoststream/message.hpp>
#include <hoststream/portable.hpp>
#include <hoststream/push_result.hpp>
#include <hoststream/record.hpp>

namespace hoststream {

template <class T>
class Channel;

/// Sends records from a kernel to a Channel. Pass it to the kernel by value, or copy it to a
/// `__device__` or `__constant__` variable.
///
/// A writer owns nothing and may outlive its channel. Its pushes return `cancelled` at once after
/// `finish`, and after the channel's destructor as soon as the device has seen that. They also
/// return `cancelled` if the writer is default-constructed, or if a CPU channel's writer is used in
/// a kernel. Using a CUDA channel's writer on the host throws std::logic_error, as does using any
/// writer in the child of a `fork`.
template <class T>
class Writer {
  static_assert(detail::CheckedRecord<T>::valid);

 public:
  Writer() = default;

  /// Rebuilds a writer from the result of `handle()`. Call it where the writer will push, which for
  /// a CUDA channel is inside the kernel. If the channel has another record size, or was built with
  /// another version of the memory layout, the channel fails with an error that says so.
  HOSTSTREAM_INLINE explicit Writer(unsigned long long handle)
      : handle_(detail::leads_to(handle, detail::is_message<T> ? 0 : sizeof(T)) ? handle : 0) {}

  /// Returns this writer as one integer, for kernels that cannot take a struct.
  HOSTSTREAM_INLINE unsigned long long handle() const { return handle_; }

  /// Sends a record to the host. Any thread may call it, however divergent its warp is. If the ring
  /// is full, it waits for room under Overflow::block, and returns `dropped` under Overflow::drop.
  /// It is a system-scope release: the callback sees all that this thread wrote before.
  HOSTSTREAM_INLINE PushResult push(const T& record) const {
    return publish<detail::Order::release>(record);
  }

  /// Sends a record as `push` does, and in order with it, but is not a release: the callback is
  /// sure to see only the record itself, and not this thread's earlier writes. That saves a fence
  /// if the record has up to 96 bytes and no other lane of the warp pushes with it. The record then
  /// arrives sooner and costs the kernel less.
  HOSTSTREAM_INLINE PushResult push_relaxed(const T& record) const {
    return publish<detail::Order::relaxed>(record);
  }

  /// Sends one message, which the threads of a block, tile or coalesced group copy together. This
  /// is the fast way for long messages. Every thread of the group must call it, with the same
  /// message. It starts with a barrier, so the group may have just written the bytes.
  template <class Group, class U = T, class = detail::IfMessage<U>>
  HOSTSTREAM_INLINE PushResult push(const Group& group, const Message& message) const {
    if (!usable()) return PushResult::cancelled;
    const detail::Members<Group> members(group);
    if (!members.gather(handle_)) return PushResult::cancelled;
    unsigned producer = detail::producer_index();
    // On a GPU, a block's threads have the same index anyway.
    if constexpr (!detail::on_gpu) producer = members.from_leader(producer);
    const detail::Visitor<> visitor(handle_);
    return detail::publish_message(handle_, producer, members, message);
  }

  /// Returns the size of the longest message that can be pushed: 64 KiB, or 16 bytes less than the
  /// ring if that is smaller.
  template <class U = T, class = detail::IfMessage<U>>
  HOSTSTREAM_INLINE Message::Size max_size() const {
    return handle_ == 0 ? 0 : detail::longest_message(detail::largest_claim(handle_));
  }

  /// Says whether the kernel should leave. It becomes true soon after the host's `request_stop` or
  /// `cancel`, and stays true. Under a Resident, it is also true from the end of each time slice
  /// until the next launch. Most calls only read the clock, so every thread may ask in every
  /// iteration. For some microseconds, threads may get different answers.
  HOSTSTREAM_INLINE bool stop_requested() const {
    // A writer that threads share, or that is constant, cannot remember its last look.
    const Writer spare;
    const Writer& mine = detail::is_own(this) ? *this : spare;
    const unsigned now = detail::cycles();
    if (now - mine.looked_at_ < mine.quiet_cycles_) return false;
    const bool stop = !usable() || detail::look_for_stop(handle_);
    mine.looked_at_ = now;
    mine.quiet_cycles_ = stop ? 0 : detail::stop_look_cycles;
    return stop;
  }

  /// Says whether the kernel should leave, and gives the same answer to every thread of a block,
  /// tile, coalesced group or cooperative grid. A loop with barriers needs that. Every thread of
  /// the group must call it, unless that thread has returned from the kernel.
  HOSTSTREAM_EITHER_SIDE
  template <class Group>
  HOSTSTREAM_INLINE bool stop_requested(const Group& group) const {
    return !usable() || detail::Members<Group>(group).any(stop_requested(), handle_);
  }

  /// Returns true if the kernel runs under a Resident and must leave only because its time slice
  /// has ended, so that it will be launched again. Call it once `stop_requested` has been true.
  HOSTSTREAM_INLINE bool paused() const {
    return usable() && detail::is_pause(detail::signals_of(handle_));
  }

 private:
  friend class Channel<T>;

  HOSTSTREAM_INLINE bool usable() const { return detail::usable_here(handle_); }

  template <detail::Order O>
  HOSTSTREAM_INLINE PushResult publish(const T& record) const {
    using namespace detail;
    if (!usable()) return PushResult::cancelled;
    const Visitor<> visitor(handle_);
    if constexpr (is_message<T>) {
      return publish_message(handle_, producer_index(), OneLane{}, record);
    } else {
      return publish_own<O>(handle_, record);
    }
  }

  unsigned long long handle_ = 0;
  // The clock at this thread's last look for a stop, and for how long it need not look again.
  mutable unsigned looked_at_ = 0;
  mutable unsigned quiet_cycles_ = 0;
};

}  // namespace hoststream
