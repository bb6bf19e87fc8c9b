// What the input side hands on.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace anomaly {

/// One row. The text is valid during the call that receives it.
struct Reading {
  std::uint64_t line;
  std::string_view series;  ///< Empty if the file has no such column.
  std::string_view timestamp;
  std::string_view value_text;
  double value;  ///< Finite.
};

struct Listener {
  std::function<void(const Reading&)> on_reading;
  std::function<void(std::uint64_t line, const std::string& text)> on_warning;
};

}  // namespace anomaly
