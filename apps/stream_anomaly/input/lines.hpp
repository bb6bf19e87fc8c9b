#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace anomaly {

struct Line {
  std::string_view text;  ///< With the CR or LF that ends it.
  std::uint64_t number;
};

/// Cuts text into numbered lines, however it arrives. A CR ends a line at once; an LF right after
/// it comes as an empty line with the same number, since it may belong to a quoted field.
class Lines {
 public:
  /// Takes the next line from the front of `text`; it is valid until the next call. If there is no
  /// whole one, it keeps the rest. Throws Malformed for a line that is too long or is not text.
  std::optional<Line> take(std::string_view& text);

  /// The number of the line that has yet to end.
  [[nodiscard]] std::uint64_t number() const { return ended_ + 1; }

 private:
  std::string unfinished_;
  std::string joined_;
  std::uint64_t ended_ = 0;
  bool after_cr_ = false;
};

}  // namespace anomaly
