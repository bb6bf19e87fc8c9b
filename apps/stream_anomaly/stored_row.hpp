// What --output stores.
#pragma once

#include <hoststream/fields.hpp>
#include <string_view>

#include "stream_anomaly/input/reading.hpp"

namespace anomaly {

/// The text is as it was read, padded with zeros.
struct StoredRow {
  char series[64];
  char timestamp[48];
  double value;
  double score;
};
HOSTSTREAM_FIELDS(StoredRow, series, timestamp, value, score);

/// A row that has no score yet. Throws Malformed for text that does not fit.
StoredRow to_store(std::string_view series, const Reading& reading);

}  // namespace anomaly
