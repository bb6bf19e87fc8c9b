#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "system/waiting.hpp"

namespace hoststream::detail {

/// Notices that a CUDA call on some other thread waits for a kernel. While one does, CUDA holds up
/// most calls of all threads, so a harmless call that does not return gives it away. All channels
/// of a device share one canary, so that each such wait is reported once.
class Canary {
 public:
  /// False if the environment turns the reports off.
  static bool wanted();

  /// True if the caller should now have some thread call `probe`.
  bool probe_is_due();
  /// Times a call that may block. It skips the call while another is under way.
  void probe(const std::function<void()>& call);
  /// Gives the text of a report, once for each call that has taken `timeout`.
  std::optional<std::string> find_blocked_call(Seconds timeout);

 private:
  std::mutex mutex_;
  Stopwatch since_asked_;
  std::optional<Stopwatch> in_call_;
  bool reported_ = false;
};

}  // namespace hoststream::detail
