#pragma once

#include <csv.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "stream_anomaly/input/lines.hpp"

namespace anomaly {

/// Makes rows of fields from lines, with libcsv. Fields lose their quotes and the padding outside.
class Splitter {
 public:
  explicit Splitter(char delimiter);
  Splitter(const Splitter&) = delete;
  Splitter& operator=(const Splitter&) = delete;
  ~Splitter() { csv_free(&parser_); }

  /// Returns true if the line ends a row, which can be read until the next call. Throws Malformed
  /// for a misplaced quote or too long a row, and starts afresh with the next line.
  bool add(const Line& line);
  /// For text that need not be CSV: true only if the line ends a sound row that has a field.
  bool try_add(const Line& line);
  /// Throws Malformed if the input may not end here.
  void finish() const;

  [[nodiscard]] char delimiter() const { return delimiter_; }
  [[nodiscard]] bool open() const { return open_; }
  /// Where the row starts.
  [[nodiscard]] std::uint64_t line() const { return line_; }
  [[nodiscard]] std::size_t size() const { return ends_.size(); }
  [[nodiscard]] std::string_view operator[](std::size_t field) const {
    const std::size_t start = field == 0 ? 0 : ends_[field - 1];
    return {text_.data() + start, ends_[field] - start};
  }
  /// True if there is nothing in this field or in any after it.
  [[nodiscard]] bool blank_from(std::size_t field) const;

 private:
  void start_afresh();

  char delimiter_;
  csv_parser parser_{};
  bool open_ = false;
  std::uint64_t line_ = 0;
  std::size_t bytes_ = 0;
  std::string text_;
  std::vector<std::size_t> ends_;
};

}  // namespace anomaly
