#pragma once

#include <string_view>

namespace anomaly {

/// Without the white space at both ends, which includes what cannot be seen in a spreadsheet: a
/// no-break space, a zero-width space, and the byte-order mark that `cat` leaves inside a stream.
inline std::string_view unpadded(std::string_view text) {
  const auto visible = [](char c) { return c > ' ' && c < 0x7f; };
  if (text.empty() || (visible(text.front()) && visible(text.back()))) return text;
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view pad : {" ", "\t", "\r", "\n", "\u00a0", "\u200b", "\ufeff"}) {
      if (text.starts_with(pad)) text.remove_prefix(pad.size());
      if (text.ends_with(pad)) text.remove_suffix(pad.size());
    }
  }
  return text;
}

}  // namespace anomaly
