#include "stream_anomaly/input/lines.hpp"

#include <algorithm>
#include <utility>

#include "stream_anomaly/input/malformed.hpp"

namespace anomaly {

std::optional<Line> Lines::take(std::string_view& text) {
  if (text.empty()) return std::nullopt;
  if (std::exchange(after_cr_, false) && text.front() == '\n') {
    text.remove_prefix(1);
    return Line{"\n", ended_};
  }

  const auto stops = [](char c) { return c == '\n' || c == '\r' || c == '\0'; };
  const std::size_t size = std::find_if(text.begin(), text.end(), stops) - text.begin();
  if (unfinished_.size() + size > max_row_bytes) {
    throw Malformed(number(), "the line is longer than the limit of " +
                                  std::to_string(max_row_bytes) + " bytes");
  }
  if (size == text.size()) {
    unfinished_ += std::exchange(text, {});
    return std::nullopt;
  }
  if (text[size] == '\0') {
    throw Malformed(number(),
                    "there is a NUL byte, as in a workbook, an archive or UTF-16 without a "
                    "byte-order mark; save it as CSV in UTF-8");
  }

  std::string_view line = text.substr(0, size + 1);
  text.remove_prefix(line.size());
  after_cr_ = line.back() == '\r';
  if (!unfinished_.empty()) line = joined_ = std::exchange(unfinished_, {}).append(line);
  return Line{line, ++ended_};
}

}  // namespace anomaly
