#include "stream_anomaly/input/header.hpp"

#include "stream_anomaly/input/text.hpp"

namespace anomaly {

Header as_header(const Splitter& row, const Dialect& dialect) {
  Header header{row.delimiter(), row.size(), {}, {}, {}, {}};
  std::string twice;
  const auto find = [&](const std::string& name, const char* flag, bool needed) {
    std::optional<std::size_t> found;
    // Only the first column can be chosen by an empty name, as pandas writes its index.
    for (std::size_t field = 0; field < (name.empty() ? 1 : row.size()); ++field) {
      if (!same_name(row[field], name) || field == header.timestamp || field == header.value)
        continue;
      if (found) {
        twice = "columns " + std::to_string(*found + 1) + " and " + std::to_string(field + 1) +
                " are both called " + excerpt(row[field]) + "; rename one";
      }
      found = field;
    }
    // sysstat and NumPy write the header as a comment.
    if (!found && row[0].starts_with('#') && same_name(row[0].substr(1), name)) found = 0;
    if (found || !needed || !header.lack.empty()) return found;
    header.lack =
        "the header has no column " + excerpt(name) + "; name the one to use with " + flag;
    return found;
  };
  header.timestamp = find(dialect.timestamp_column, "--timestamp-column", true);
  header.value = find(dialect.value_column, "--value-column", true);
  header.series = find(dialect.series_column.value_or("series"), "--series-column",
                       dialect.series_column.has_value());
  if (header.lack.empty() && !twice.empty()) throw Malformed(row.line(), twice);
  return header;
}

bool has_value(const Splitter& row, const Header& header) {
  return header.timestamp < row.size() && header.value < row.size() && header.value &&
         Number().read(row[*header.value]) == Number::Kind::finite;
}

std::optional<Header> HeaderSearch::add(const Line& line) {
  std::optional<Header> found, partial;
  const auto consider = [&](Splitter& row) {
    if (!row.try_add(line)) return false;
    const Header header = as_header(row, dialect_);
    if (!header.lack.empty()) {
      if ((header.timestamp || header.value) && row.size() > 1 && !near_miss_) partial = header;
      return false;
    }
    if (found) throw Malformed(line.number, "the header can be read with two different delimiters");
    found = header;
    return true;
  };
  for (Splitter& candidate : candidates_) {
    if (consider(candidate) || candidate.line() == line.number) continue;
    Splitter afresh(candidate.delimiter());  // A title may have left a quote open.
    consider(afresh);
  }
  if (partial && !found) {
    near_miss_ = true;
    complaint.emplace(line.number,
                      partial->lack + ", or pass --skip-bad-rows if a later table has it");
    if (dialect_.skip_bad_rows) found = partial;
  }
  if (found) {
    // Taking a row of data for a title would lose it without a word.
    for (const auto& [text, number] : titles_) {
      Splitter row(found->delimiter);
      if (row.try_add({text, number}) && has_value(row, *found) &&
          row[found->timestamp.value_or(0)].find_first_of("0123456789") == 0) {
        throw near_miss_ && complaint
            ? *complaint
            : Malformed(number, "this looks like a row of data, but stands above the header");
      }
    }
  } else if (const std::string_view title = unpadded(line.text); !title.empty()) {
    if (!complaint) {
      complaint.emplace(line.number,
                        "found no header with the columns " + excerpt(dialect_.timestamp_column) +
                            " and " + excerpt(dialect_.value_column) +
                            " between commas, semicolons, tabs or bars, only lines like " +
                            excerpt(title) +
                            "; name yours with --timestamp-column and --value-column, or give a "
                            "--header if it has none");
    }
    titles_.emplace_back(line.text, line.number);
    if (titles_.size() > max_title_lines) throw Malformed(*complaint);
  }
  return found;
}

}  // namespace anomaly
