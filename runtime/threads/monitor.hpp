#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "system/waiting.hpp"

namespace hoststream::detail {

/// One thread that runs short jobs again and again. It exists only while there are jobs.
class Monitor : Immovable {
 public:
  /// Returns the time until it wants to run again, which may be `forever`. If every job waits for
  /// `fair_delay`, the thread takes the same small share of a core however many there are.
  using Job = std::function<Seconds(Seconds fair_delay)>;
  using Key = const void*;

  void add(const char* thread_name, Key key, Job job, Seconds first_delay);
  /// Runs a job soon, if it is there.
  void hurry(Key key) noexcept;
  /// Takes a job away, if it is there. If it is running, this waits for `patience` at most.
  void remove(Key key, Seconds patience) noexcept;

 private:
  struct Entry {
    std::shared_ptr<Job> job;
    Seconds due;
  };

  void run();
  void set_due(Key key, Seconds due) noexcept;
  [[nodiscard]] Seconds due_after(Seconds delay) const;

  const Stopwatch clock_{};
  Doorbell changes_;
  std::mutex mutex_;
  std::map<Key, Entry> jobs_;
  std::set<std::pair<Seconds, Key>> schedule_;
  Key running_ = nullptr;
  std::thread thread_;
};

}  // namespace hoststream::detail
