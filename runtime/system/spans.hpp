// Cutting runs of records to a size in bytes. Messages differ in length, so they must be walked.
#pragma once

#include <algorithm>
#include <hoststream/detail/host/raw_channel.hpp>

namespace hoststream::detail {

/// Consecutive records, and the bytes that they take.
struct Span {
  RawRecords records;
  std::size_t bytes = 0;

  [[nodiscard]] const Byte* begin() const { return static_cast<const Byte*>(records.data); }
  [[nodiscard]] const Byte* end() const { return begin() + bytes; }
  [[nodiscard]] u64 end_sequence() const { return records.sequence + records.count; }
};

inline std::size_t bytes_of_record(RecordFormat format, const void* record) {
  if (!format.messages) return format.bytes;
  return units_of_message(static_cast<const MessageUnit*>(record)->parts[0]) * format.bytes;
}

/// As many of the first records as fit in `most_bytes`, which may be none.
inline Span first_within(RecordFormat format, const RawRecords& all,
                         std::size_t most_bytes = SIZE_MAX) {
  Span first{all};
  if (!format.messages) {
    first.records.count = std::min(all.count, most_bytes / format.bytes);
    first.bytes = first.records.count * format.bytes;
    return first;
  }
  for (first.records.count = 0; first.records.count < all.count; ++first.records.count) {
    const std::size_t more = bytes_of_record(format, first.end());
    if (more > most_bytes - first.bytes) break;
    first.bytes += more;
  }
  return first;
}

/// What follows `first` in `all`.
inline RawRecords after(const Span& first, const RawRecords& all) {
  return {first.end(), all.count - first.records.count, all.partition, first.end_sequence()};
}

}  // namespace hoststream::detail
