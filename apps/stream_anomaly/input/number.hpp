#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace anomaly {

/// A number as one field spells it, and what that tells about the file's decimal mark.
struct Number {
  enum class Kind : std::uint8_t { finite, missing, out_of_range, other };

  /// Overwrites the members, which mean something only for a finite number.
  Kind read(std::string_view field);
  /// Reads a doubtful number the other way: 1.234 becomes 1234.
  void take_mark_for_grouping();

  double value = 0;
  /// The digits as they were written, with a decimal point, no grouping and no plus sign.
  std::string text;
  std::string unit;  ///< Such as MiB, or empty.
  /// The decimal mark that the spelling has or implies: '.', ',' or 0.
  char mark = 0;
  /// The other of the two groups its thousands.
  bool grouped = false;
  /// As in 1,234: the mark might group thousands instead.
  bool doubtful = false;
};

}  // namespace anomaly
