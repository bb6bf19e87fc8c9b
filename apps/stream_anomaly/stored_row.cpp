#include "stream_anomaly/stored_row.hpp"

#include <algorithm>
#include <span>

#include "stream_anomaly/input/malformed.hpp"
#include "stream_anomaly/input/text.hpp"

namespace anomaly {

StoredRow to_store(std::string_view series, const Reading& reading) {
  const auto fill = [&](std::span<char> field, std::string_view text, const std::string& what) {
    if (text.size() > field.size()) {
      throw Malformed(reading.line, "the " + what + " " + excerpt(text) + " has " +
                                        std::to_string(text.size()) + " bytes; --output stores " +
                                        std::to_string(field.size()) + " at most");
    }
    std::ranges::copy(text, field.begin());
  };
  StoredRow row{{}, {}, reading.number.value, 0};
  fill(row.series, series, "series");
  fill(row.timestamp, reading.timestamp, "timestamp");
  return row;
}

}  // namespace anomaly
