#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <hoststream/sink.hpp>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/output.hpp"
#include "stream_anomaly/input/reading.hpp"
#include "stream_anomaly/records.hpp"
#include "stream_anomaly/stored_row.hpp"

namespace anomaly {

/// Keeps the text of rows while the kernel has them, and prints or stores them in the order of the
/// input.
///
/// One thread fills a batch and seals it; another brings the scores. A batch is printed, and free
/// again, once every partition with rows in it has closed it. There is a fixed number of batches,
/// so memory does not grow even if no row reaches the threshold.
class Ledger {
 public:
  static constexpr std::size_t batches = 16;
  static constexpr std::size_t batch_rows = 4096;
  static_assert(batches * batch_rows - 1 <= UINT16_MAX, "a ticket has 16 bits");

  /// Before the first row. Without --output, rows go to standard output, after a header. A
  /// recording is not created until its first row or `open_output`, so that bad input replaces no
  /// old one.
  void start(const app::Output& output);
  void open_output();
  [[nodiscard]] bool has_sink() const { return sink_.has_value(); }
  /// Throws if the output has failed or nobody reads it, even while there is nothing to write.
  void check_output() const;
  void flush_output() const;

  /// Adds a row to the open batch, which must not be full, and returns its ticket. `printed` is the
  /// series as a field of CSV. Throws Malformed for text that the sink's rows cannot hold.
  std::uint16_t add(std::string_view series, std::string_view printed, const Reading& reading);
  [[nodiscard]] bool full() const;
  /// Call before the batch's rows go to that many partitions. Waits until the next batch is free,
  /// and returns false if `abandon` came instead.
  bool seal(int partitions);

  /// Notes scores, and prints the batches that they complete. Throws the failure of the output.
  void take(std::span<const Score> scores);
  /// No more scores will come.
  void abandon();
  [[nodiscard]] bool abandoned() const;

 private:
  struct alignas(64) Batch {
    std::string text;  ///< Each row's line as far as the score.
    std::vector<std::size_t> ends;
    std::vector<StoredRow> rows;  ///< For a sink, instead of those two.
    std::vector<double> scores;   ///< Negative for a row that is not to be printed.
    int open_partitions = 0;

    [[nodiscard]] std::size_t size() const { return ends.size() + rows.size(); }
  };

  void print(Batch& batch);
  static void store(Batch& batch, const hoststream::Sink<StoredRow>& sink);

  app::Output output_;
  std::optional<hoststream::Sink<StoredRow>> sink_;  // Set once, under the mutex.
  std::array<Batch, batches> batches_;
  alignas(64) std::string lines_;

  // Batches from printed_ up to sealed_ belong to `take`, and the others to `add`.
  alignas(64) mutable std::mutex mutex_;
  std::condition_variable freed_;
  std::uint64_t sealed_ = 0;
  std::uint64_t printed_ = 0;
  bool abandoned_ = false;
};

}  // namespace anomaly
