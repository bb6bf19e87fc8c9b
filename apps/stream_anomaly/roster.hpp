#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

namespace anomaly {

struct Series {
  std::uint32_t id;    ///< From 0, in the order of first appearance.
  std::string field;   ///< The name as it is printed.
  std::uint64_t last;  ///< Its latest row, counted from 1 within its partition; 0 for none.
};

/// The series seen so far, by name.
class Roster {
 public:
  explicit Roster(std::uint32_t limit) : limit_(limit) {}

  /// Adds the series if it is new. Throws Malformed, for `line`, if that passes the limit.
  Series& find(std::string_view name, std::uint64_t line);

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  std::uint32_t limit_;
  std::unordered_map<std::string, Series, Hash, std::equal_to<>> by_name_;
};

}  // namespace anomaly
