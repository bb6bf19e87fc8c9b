// The device side of a log. It also compiles with a plain C++ compiler, for the CPU backend.
#pragma once

#include <hoststream/detail/device/logging.hpp>
#include <hoststream/writer.cuh>

namespace hoststream {

/// Says to which Log a kernel's entries go. It has 8 bytes, and may be a kernel's argument or a
/// `__device__` variable. A default-constructed logger has no log, and its entries go nowhere. So
/// do those of a logger whose log has ended.
class Logger {
 public:
  Logger() = default;
  /// Rebuilds a logger from the integer that `handle`, the C API or Python has given.
  HOSTSTREAM_HOST_DEVICE constexpr explicit Logger(unsigned long long handle) : handle_(handle) {}

  /// This logger as one integer, which is 0 if it has no log.
  HOSTSTREAM_HOST_DEVICE constexpr unsigned long long handle() const { return handle_; }

  /// True soon after the log has been cancelled, as it is by `stop_at_failed_check`. Without a log
  /// it is false. Each call reads device memory, so in a short loop ask only now and then.
  HOSTSTREAM_INLINE bool stop_requested() const {
    return handle_ != 0 && Writer<Message>(handle_).stop_requested();
  }

 private:
  unsigned long long handle_ = 0;
};

}  // namespace hoststream

/// HOSTSTREAM_PRINTF(logger, format, ...) logs what printf would print. The entry has left the GPU
/// when the call returns, so it arrives even if the kernel then hangs or faults.
#define HOSTSTREAM_PRINTF(logger, ...) \
  static_cast<void>(HOSTSTREAM_LOG_CALL(logger, __FILE__ "\0", #__VA_ARGS__, false)(__VA_ARGS__))

/// HOSTSTREAM_CHECK(logger, condition, format, ...) gives the condition, and logs an error if it is
/// false. The kernel goes on. The format may be left out, and its arguments are evaluated only if
/// the check fails.
#define HOSTSTREAM_CHECK(logger, condition, ...)                                      \
  (static_cast<void>(sizeof(::hoststream::detail::WholeCondition<                     \
                            ::hoststream::detail::closes_a_template(#__VA_ARGS__)>)), \
   __builtin_expect(static_cast<bool>(condition), 1)                                  \
       ? true                                                                         \
       : HOSTSTREAM_LOG_CALL(logger, __FILE__ "\0" #condition, #__VA_ARGS__, true)(__VA_ARGS__))
