// Small operations on the text of a field.
#pragma once

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <string>
#include <string_view>

namespace anomaly {

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool has_digit(std::string_view text) { return std::ranges::any_of(text, is_digit); }
/// Any character outside ASCII counts as a letter.
inline bool is_letter(char c) { return (c & 0x80) != 0 || ((c | 32) >= 'a' && (c | 32) <= 'z'); }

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

/// Whether two spellings name the same column.
inline bool same_name(std::string_view a, std::string_view b) {
  return boost::iequals(unpadded(a), unpadded(b), std::locale::classic());
}

/// A piece of input for a message: in quotes, cut short, and without control characters.
inline std::string excerpt(std::string_view text) {
  std::size_t size = std::min<std::size_t>(text.size(), 60);
  while (size > 57 && size < text.size() && (text[size] & 0xc0) == 0x80) --size;
  std::string shown = "'";
  for (const unsigned char c : text.substr(0, size)) {
    shown += c == '\t' ? ' ' : c < ' ' || c == 0x7f ? '?' : static_cast<char>(c);
  }
  return shown + (size < text.size() ? "...'" : "'");
}

}  // namespace anomaly
