#include "stream_anomaly/roster.hpp"

#include <utility>

#include "stream_anomaly/input/malformed.hpp"
#include "stream_anomaly/output_field.hpp"

namespace anomaly {

Series& Roster::find(std::string_view name, std::uint64_t line) {
  if (const auto known = by_name_.find(name); known != by_name_.end()) return known->second;
  if (by_name_.size() == limit_) {
    throw Malformed(line, "the series " + excerpt(name) + " is beyond the limit of " +
                              std::to_string(limit_) + " series; raise it with --max-series");
  }
  Series series{static_cast<std::uint32_t>(by_name_.size()), "", 0};
  append_field(series.field, name);
  return by_name_.emplace(name, std::move(series)).first->second;
}

}  // namespace anomaly
