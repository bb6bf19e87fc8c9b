#pragma once

#include <optional>
#include <string>

namespace anomaly {

/// What the user has said about the input.
struct Dialect {
  std::string timestamp_column = "timestamp";
  std::string value_column = "value";
  /// A column that must be there. Without it, one called `series` is used if there is one.
  std::optional<std::string> series_column{};
  /// Stands for the header line of input that has none.
  std::optional<std::string> header{};
  /// Another way to write a missing value.
  std::string missing{};
  /// '.', ',' or 0 to find out.
  char decimal_mark = 0;
};

}  // namespace anomaly
