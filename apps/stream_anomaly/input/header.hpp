#pragma once

#include "stream_anomaly/input/malformed.hpp"
#include "stream_anomaly/input/reading.hpp"
#include "stream_anomaly/input/splitter.hpp"

namespace anomaly {

/// Where the columns to read are.
struct Header {
  char delimiter = ',';
  std::size_t width = 0;
  std::optional<std::size_t> timestamp, value, series;
  std::string lack;  ///< Says which column is not there. If it is empty, rows can be read.
};

/// What the row would mean as a header. Throws Malformed if it names a column twice.
Header as_header(const Splitter& row, const Dialect& dialect);

/// Whether the row has a number under the header's value column.
bool has_value(const Splitter& row, const Header& header);

/// Looks for a file's first header, which is the first row that names the columns under some
/// delimiter. That settles the delimiter too, so no row has to wait for the next.
class HeaderSearch {
 public:
  explicit HeaderSearch(const Dialect& dialect) : dialect_(dialect) {}

  /// The header, if this line ends it. Throws Malformed if it is ambiguous or overdue.
  std::optional<Header> add(const Line& line);

  /// What is wrong if the header never comes. It is empty until there has been some text.
  std::optional<Malformed> complaint;

 private:
  const Dialect& dialect_;
  Splitter candidates_[4] = {Splitter(','), Splitter(';'), Splitter('\t'), Splitter('|')};
  std::vector<std::pair<std::string, std::uint64_t>> titles_;  // Each with its line.
  bool near_miss_ = false;
};

}  // namespace anomaly
