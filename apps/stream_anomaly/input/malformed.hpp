// How the input side refuses a file, and the limits at which it does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace anomaly {

inline constexpr std::size_t max_row_bytes = 65536;
/// For a series name, a timestamp and a value.
inline constexpr std::size_t max_field_bytes = 1024;
inline constexpr std::size_t max_title_lines = 64;

struct Malformed : std::runtime_error {
  Malformed(std::uint64_t at, const std::string& cause) : runtime_error(cause), line(at) {}
  std::uint64_t line;
};

/// Trouble that ends with its row, so that the rest of the file could be read without it.
struct BadRow : Malformed {
  using Malformed::Malformed;
};

inline std::string line_name(std::uint64_t line) { return "line " + std::to_string(line); }

}  // namespace anomaly
