#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stream_anomaly/input/dialect.hpp"
#include "stream_anomaly/input/malformed.hpp"
#include "stream_anomaly/input/splitter.hpp"

namespace anomaly {

/// Whether two spellings name the same column.
bool same_name(std::string_view a, std::string_view b);

struct Header {
  char delimiter = ',';
  std::vector<std::string> names;
  std::size_t timestamp = 0;
  std::size_t value = 0;
  std::optional<std::size_t> series;

  [[nodiscard]] bool repeated_by(const Splitter& row) const;
};

/// Looks for the header, which is the first row that names the columns under some delimiter. That
/// settles the delimiter too, so no row has to wait for the next.
class HeaderSearch {
 public:
  explicit HeaderSearch(const Dialect& dialect);

  /// The header, if this line ends it. Throws Malformed if it is ambiguous or overdue.
  std::optional<Header> add(const Line& line);

  /// Whether any text has come that was not the header.
  [[nodiscard]] bool passed_titles() const { return !titles_.empty(); }
  /// What is wrong if the header never comes. Needs `passed_titles`.
  [[nodiscard]] Malformed complaint() const;

 private:
  struct Title {
    std::string text;
    std::uint64_t line;
  };

  std::optional<Header> match(Splitter& row, const Line& line);
  void refuse_data_above(const Header& header) const;

  const Dialect& dialect_;
  std::vector<std::unique_ptr<Splitter>> candidates_;
  std::vector<Title> titles_;
  std::optional<Malformed> near_miss_;
};

}  // namespace anomaly
