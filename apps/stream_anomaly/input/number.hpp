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

  double value = 0;
  /// The digits as they were written, with a decimal point, no grouping and no plus sign.
  std::string text;
  std::string unit;  ///< Such as MiB, or empty.
  /// The decimal mark that the spelling has or implies: '.', ',' or 0.
  char mark = 0;
  /// As in 1,234: the mark might group thousands instead.
  bool doubtful = false;
};

/// Holds a file to one decimal mark, which the user or an earlier value settles.
class DecimalMark {
 public:
  /// `mark` is the user's choice, or 0.
  explicit DecimalMark(char mark) : mark_(mark) {}

  /// Settles a doubtful number. Throws Malformed if nothing does, or if it has the other mark.
  void apply(Number& number, std::uint64_t line, char delimiter);

 private:
  char mark_;
  std::uint64_t line_ = 0;    // Where the mark comes from; 0 for the user.
  bool is_presumed_ = false;  // Only values like 1.234 have had it.
};

}  // namespace anomaly
