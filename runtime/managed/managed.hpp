#pragma once

#include <hoststream/detail/host/raw_feed.hpp>
#include <hoststream/detail/host/raw_resident.hpp>
#include <variant>

#include "lifecycle/core.hpp"
#include "managed/aside.hpp"
#include "managed/dispatched.hpp"

namespace hoststream::detail {

/// A channel, tap, log or feed in a language that has blocks and a garbage collector instead of
/// destructors. It owns its listeners' endings and its Resident. Any thread may call any member.
class Managed : public std::enable_shared_from_this<Managed> {
 public:
  using Object = std::variant<RawChannel, RawFeed>;
  /// Keeps what the callbacks use alive. An ending lets go of it once they can no longer run.
  using Pin = std::shared_ptr<void>;

  static std::shared_ptr<Managed> adopt(Object object);
  explicit Managed(Object object);
  ~Managed();

  [[nodiscard]] RawChannel& channel() { return std::get<RawChannel>(object_); }
  [[nodiscard]] RawFeed& feed() { return std::get<RawFeed>(object_); }
  /// It keeps the rings' memory.
  [[nodiscard]] const std::shared_ptr<Core>& core() const { return core_; }
  /// Its endings wait for this work, and so should a binding's `drain` and `finish`.
  [[nodiscard]] Dispatched& dispatched() { return dispatched_; }
  /// Closes the channel once the dispatched work has run.
  void close(const Streams& streams);
  void cancel() noexcept;
  [[nodiscard]] bool has_ended() const { return ended_; }

  /// For the collector: a library thread winds the object down.
  void collect(Pin pin);
  /// Winds down, and waits for that unless a callback calls. If the block ends `normally`, it
  /// waits for the kernels as `finish` does, and throws a failure that no call has thrown. After an
  /// interrupt, the wind-down goes on as the collector's would.
  void leave_block(bool normally, Pin pin, Ending::Loops other_threads_loops = {});

  /// Throws what `launch` has thrown on this thread.
  void start_resident(Launch launch, Seconds slice);
  void leave_residents_block();

  static void cancel_all();
  /// True if the number is a writer's handle of a channel that exists.
  static bool is_writer(u64 handle);
  /// For the end of the interpreter. It may be repeated, and an interrupt cancels all.
  static void end_all();

 private:
  [[nodiscard]] bool needs_no_thread() const;
  Aside end_aside(Pin pin);
  void await(Aside done);
  /// Gives the failure that a block is to throw.
  std::exception_ptr end() noexcept;
  void end_or_tell() noexcept;
  std::shared_ptr<RawResident> take_resident();

  Object object_;
  std::shared_ptr<Core> core_;
  Dispatched dispatched_;
  bool shares_lifecycle_ = false;  // It is a feed that has a channel.
  std::mutex end_mutex_;
  std::atomic<bool> ended_{false};
  std::mutex resident_mutex_;
  std::shared_ptr<RawResident> resident_;
};

}  // namespace hoststream::detail
