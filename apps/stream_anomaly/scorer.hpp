#pragma once

#include <memory>
#include <string_view>

#include "stream_anomaly/input/reading.hpp"
#include "stream_anomaly/settings.hpp"

namespace anomaly {

/// Owns the resident kernel, feeds it rows, and has their scores put out. Every member throws the
/// failure of the GPU or of the output, if there has been one.
class Scorer {
 public:
  explicit Scorer(const Settings& settings);
  ~Scorer();

  /// Gathers a row. Throws Malformed for one series too many, a change of unit, or text too long
  /// to store.
  void add(std::string_view series, const Reading& reading);
  /// Creates the recording, if there is to be one and no row has done so.
  void open_output();
  [[nodiscard]] bool has_output() const;
  /// Sends what has gathered. Call it before waiting for input.
  void flush();
  /// Returns once every row has been put out and the kernel has ended.
  void finish();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace anomaly
