#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "stream_anomaly/input/reading.hpp"

namespace anomaly {

struct Series {
  std::uint32_t id;    ///< From 0, in the order of first appearance.
  std::string field;   ///< The name as it is printed.
  std::string unit;    ///< That of its first value.
  std::uint64_t last;  ///< Its latest row, counted from 1 within its partition; 0 for none.
};

/// The series seen so far, by name.
class Roster {
 public:
  explicit Roster(std::uint32_t limit) : limit_(limit) {}

  /// Adds the row's series if it is new. Throws Malformed if that passes the limit, and BadRow if
  /// the series has another unit.
  Series& find(std::string_view name, const Reading& row);

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::uint32_t limit_;
  std::unordered_map<std::string, Series, Hash, std::equal_to<>> by_name_;
};

}  // namespace anomaly
