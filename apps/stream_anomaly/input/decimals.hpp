#pragma once

#include <utility>

#include "stream_anomaly/input/reading.hpp"

namespace anomaly {

/// Holds a file to one decimal mark, and passes its rows on in order. A number such as 1,234 is
/// read as the file's other values show. If none has yet, it waits with the rows behind it.
class Decimals {
 public:
  /// `mark` is the user's choice, or 0.
  Decimals(char mark, Listener listener)
      : listener_(std::move(listener)), mark_(mark), groups_(mark != 0) {}

  /// Throws Malformed if the number disagrees with the file. It may change the row's number.
  void add(Reading& row, char delimiter);

  /// Waits no longer: passes on the rows that it holds, or throws Malformed.
  void settle();
  /// Settles only if that takes a point for the decimal mark, which needs no warning.
  void hurry() { presumes_point_ ? settle() : void(); }

 private:
  void pass(Reading& row) const;

  Listener listener_;
  char mark_;
  std::uint64_t mark_line_ = 0;  // Where the mark comes from; 0 for the user.
  bool groups_;                  // The other mark is known to group thousands.
  bool presumes_point_ = false;
  bool may_guess_ = true;  // The file has semicolons, and no whole number so far.
  std::vector<Reading> held_;
};

}  // namespace anomaly
