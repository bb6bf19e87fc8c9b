#include "stream_anomaly/roster.hpp"

#include <utility>

#include "stream_anomaly/input/malformed.hpp"
#include "stream_anomaly/input/text.hpp"
#include "stream_anomaly/output_field.hpp"

namespace anomaly {

Series& Roster::find(std::string_view name, const Reading& row) {
  if (const auto known = by_name_.find(name); known != by_name_.end()) {
    const std::string& unit = known->second.unit;
    if (unit == row.number.unit) return known->second;
    const auto phrase = [](const std::string& text) {
      return text.empty() ? "no unit" : "the unit " + excerpt(text);
    };
    throw BadRow(row.line, "the value has " + phrase(row.number.unit) + ", but the series " +
                               excerpt(name) + " began with " + phrase(unit) +
                               "; export plain numbers in one unit");
  }
  if (by_name_.size() == limit_) {
    throw Malformed(row.line, "the series " + excerpt(name) + " is beyond the limit of " +
                                  std::to_string(limit_) + " series; raise it with --max-series");
  }
  Series series{static_cast<std::uint32_t>(by_name_.size()), "", row.number.unit, 0};
  append_field(series.field, name);
  return by_name_.emplace(name, std::move(series)).first->second;
}

}  // namespace anomaly
