#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stream_anomaly/input/number.hpp"
#include "stream_anomaly/input/reading.hpp"

namespace anomaly {

/// Holds a file to one decimal mark, and passes its rows on in order. A number such as 1,234 is
/// read as the file's other values show; if none has yet, it waits for one, with the rows behind
/// it.
class Decimals {
 public:
  /// `mark` is the user's choice, or 0.
  Decimals(char mark, char delimiter, const Listener& listener)
      : listener_(listener), delimiter_(delimiter), mark_(mark), groups_(mark != 0) {}

  /// Throws Malformed if the number disagrees with the file. It may change `number`.
  void add(std::uint64_t line, std::string_view series, std::string_view timestamp, Number& number);

  /// Waits no longer: passes on the rows that it holds, or throws Malformed.
  void settle();

 private:
  struct Held {
    std::uint64_t line;
    std::string series;
    std::string timestamp;
    Number number;
  };

  void learn(std::uint64_t line, const Number& number);
  void pass(std::uint64_t line, std::string_view series, std::string_view timestamp,
            Number& number) const;

  const Listener& listener_;
  char delimiter_;
  char mark_;
  std::uint64_t mark_line_ = 0;  // Where the mark comes from; 0 for the user.
  bool groups_;                  // The other mark is known to group thousands.
  bool any_whole_ = false;
  std::vector<Held> held_;
};

}  // namespace anomaly
