#include "stream_anomaly/input/header.hpp"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

#include "stream_anomaly/input/number.hpp"
#include "stream_anomaly/input/padding.hpp"

namespace anomaly {
namespace {

std::vector<std::size_t> columns_named(const Splitter& row, std::string_view name) {
  std::vector<std::size_t> found;
  for (std::size_t field = 0; field < row.size(); ++field) {
    if (same_name(row[field], name)) found.push_back(field);
  }
  return found;
}

/// Text above the header need not be CSV.
bool ends_sound_row(Splitter& splitter, const Line& line) {
  try {
    return splitter.add(line);
  } catch (const Malformed&) {
    return false;
  }
}

}  // namespace

bool same_name(std::string_view a, std::string_view b) {
  return boost::iequals(unpadded(a), unpadded(b), std::locale::classic());
}

bool Header::repeated_by(const Splitter& row) const {
  if (row.size() != names.size()) return false;
  for (std::size_t field = 0; field < row.size(); ++field) {
    if (!same_name(row[field], names[field])) return false;
  }
  return true;
}

HeaderSearch::HeaderSearch(const Dialect& dialect) : dialect_(dialect) {
  for (const char delimiter : {',', ';', '\t', '|'}) {
    candidates_.push_back(std::make_unique<Splitter>(delimiter));
  }
}

std::optional<Header> HeaderSearch::add(const Line& line) {
  std::optional<Header> found;
  for (const auto& candidate : candidates_) {
    auto header = match(*candidate, line);
    if (!header && candidate->line() != line.number) {
      Splitter afresh(candidate->delimiter());  // A title may have left a quote open.
      header = match(afresh, line);
    }
    if (!header) continue;
    if (found) throw Malformed(line.number, "the header can be read with two different delimiters");
    found = std::move(header);
  }
  if (found) {
    refuse_data_above(*found);
  } else if (!unpadded(line.text).empty()) {
    titles_.push_back({std::string(line.text), line.number});
    if (titles_.size() > max_title_lines) throw complaint();
  }
  return found;
}

std::optional<Header> HeaderSearch::match(Splitter& row, const Line& line) {
  if (!ends_sound_row(row, line)) return std::nullopt;
  const std::string series_column = dialect_.series_column.value_or("series");
  const auto timestamps = columns_named(row, dialect_.timestamp_column);
  const auto values = columns_named(row, dialect_.value_column);
  auto series = columns_named(row, series_column);
  if (series == timestamps || series == values) series.clear();
  if (timestamps.empty() && values.empty()) return std::nullopt;

  const auto lacks = [&](const std::string& name, const char* flag) {
    if (!near_miss_ && row.size() > 1) {
      near_miss_.emplace(row.line(), "the header has no column " + excerpt(name) +
                                         "; name the one to use with " + flag);
    }
    return std::nullopt;
  };
  if (timestamps.empty()) return lacks(dialect_.timestamp_column, "--timestamp-column");
  if (values.empty()) return lacks(dialect_.value_column, "--value-column");
  if (series.empty() && dialect_.series_column) return lacks(series_column, "--series-column");

  for (const auto& found : {timestamps, values, series}) {
    if (found.size() < 2) continue;
    throw Malformed(row.line(), "columns " + std::to_string(found[0] + 1) + " and " +
                                    std::to_string(found[1] + 1) + " are both called " +
                                    excerpt(row[found[1]]));
  }
  Header header{row.delimiter(), {}, timestamps[0], values[0], std::nullopt};
  if (!series.empty()) header.series = series[0];
  for (std::size_t field = 0; field < row.size(); ++field) header.names.emplace_back(row[field]);
  return header;
}

// Taking such a row for a title would lose it without a word.
void HeaderSearch::refuse_data_above(const Header& header) const {
  for (const Title& title : titles_) {
    Splitter row(header.delimiter);
    if (!ends_sound_row(row, {title.text, title.line})) continue;
    if (row.size() <= std::max(header.timestamp, header.value)) continue;
    Number number;
    if (row[header.timestamp].find_first_of("0123456789") == 0 &&
        number.read(row[header.value]) == Number::Kind::finite) {
      throw Malformed(title.line, "this looks like a row of data, but stands above the header");
    }
  }
}

Malformed HeaderSearch::complaint() const {
  if (near_miss_) return *near_miss_;
  return {titles_.front().line,
          "found no header with the columns " + excerpt(dialect_.timestamp_column) + " and " +
              excerpt(dialect_.value_column) + ", only lines like " +
              excerpt(unpadded(titles_.front().text)) +
              "; name yours with --timestamp-column and --value-column, or supply a --header"};
}

}  // namespace anomaly
