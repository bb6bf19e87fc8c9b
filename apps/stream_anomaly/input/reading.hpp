// What the input side is told, and what it hands on.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "stream_anomaly/input/number.hpp"

namespace anomaly {

/// What the user has said about the input.
struct Dialect {
  std::string timestamp_column = "timestamp";
  std::string value_column = "value";
  /// A column that must be there. Without it, one called `series` is used if there is one.
  std::optional<std::string> series_column{};
  /// Stands for the header line of input that has none.
  std::optional<std::string> header{};
  /// Other ways to write a missing value.
  std::vector<std::string> missing{};
  /// '.', ',' or 0 to find out.
  char decimal_mark = 0;
  /// What a line is that starts with # and could be a row.
  enum class Hash : std::uint8_t { refuse, comment, data } hash_lines = Hash::refuse;
  bool keep_unlike_rows = false;
  bool skip_bad_rows = false;
};

/// One row with a finite value.
struct Reading {
  std::uint64_t line = 0;
  std::string series;  ///< Empty if the file has no such column.
  std::string timestamp;
  Number number;
};

struct Listener {
  std::function<void(const Reading&)> on_reading;  ///< It may throw BadRow.
  std::function<void(std::uint64_t line, const std::string& text)> on_warning;
};

}  // namespace anomaly
