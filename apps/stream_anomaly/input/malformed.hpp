// How the input side refuses a file, and the limits at which it does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace anomaly {

inline constexpr std::size_t max_row_bytes = 65536;
/// For a series name, a timestamp and a value.
inline constexpr std::size_t max_field_bytes = 1024;
inline constexpr std::size_t max_title_lines = 64;
/// How far ahead the reader looks for a value that shows the decimal mark.
inline constexpr std::size_t max_held_rows = 10000;

struct Malformed : std::runtime_error {
  Malformed(std::uint64_t at, const std::string& cause) : runtime_error(cause), line(at) {}
  std::uint64_t line;
};

/// A piece of input for a message: in quotes, cut short, and without control characters.
inline std::string excerpt(std::string_view text) {
  constexpr std::size_t most = 60;
  std::size_t size = text.size();
  if (size > most) {
    const auto inside_character = [&] { return (text[size] & 0xc0) == 0x80; };
    for (size = most; size > most - 3 && inside_character();) --size;
  }
  std::string shown = "'";
  for (const unsigned char c : text.substr(0, size)) {
    shown += c == '\t' ? ' ' : c < ' ' || c == 0x7f ? '?' : static_cast<char>(c);
  }
  return shown + (size < text.size() ? "...'" : "'");
}

}  // namespace anomaly
