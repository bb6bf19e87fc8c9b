#include "stream_anomaly/output_field.hpp"

#include <algorithm>
#include <charconv>

namespace anomaly {
namespace {

bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

bool is_unsigned_number(std::string_view text) {
  if (text.find_first_of("0123456789.") != 0) return false;
  double value = 0;
  const char* const end = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
  return end == text.data() + text.size();
}

bool is_formula(std::string_view text) {
  // Some spreadsheets drop white space before they look.
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  if (text.size() < 2) return false;
  if (text[0] == '+' || text[0] == '-') return !is_unsigned_number(text.substr(1));
  return text[0] == '=' || text[0] == '@';
}

bool needs_quotes(std::string_view text) {
  // Semicolons and tabs too, at which a spreadsheet may start a new cell.
  const auto special = [](char c) {
    return c == ',' || c == '"' || c == ';' || c == '\t' || c == '\r' || c == '\n';
  };
  return text.starts_with(' ') || text.ends_with(' ') ||
         std::any_of(text.begin(), text.end(), special);
}

}  // namespace

void append_field(std::string& out, std::string_view text) {
  const bool quoted = needs_quotes(text);
  if (quoted) out += '"';
  if (is_formula(text)) out += '\'';
  if (!quoted) {
    out += text;
    return;
  }
  for (const char c : text) out.append(c == '"' ? 2 : 1, c);
  out += '"';
}

}  // namespace anomaly
