#include "stream_anomaly/input/table.hpp"

#include "stream_anomaly/input/text.hpp"

namespace anomaly {
namespace {

constexpr const char* summaries[] = {"total", "subtotal", "grand total", "sum", "average", "mean"};

/// Fields that the header lacks must be empty, and only unused ones may be left off the end.
void check_width(const Header& header, const Splitter& row, const Line& line) {
  const bool wide = row.size() > header.width;
  const std::size_t at = header.value.value_or(0);
  const bool split = wide && header.delimiter == ',' && !row[at + 1].empty() &&
                     row[at].find('.') == std::string::npos &&
                     row[at + 1].find_first_not_of("0123456789.") == std::string::npos;
  if (!split && row.blank_from(header.width) &&
      row.size() > std::max({header.timestamp, header.value, header.series}))
    return;
  throw BadRow(row.line(), "the header has " + std::to_string(header.width) +
                               " fields, but this row has " + std::to_string(row.size()) + ": " +
                               excerpt(unpadded(line.text)) +
                               (split ? "; a value with a comma needs quotes" : ""));
}

std::string_view checked_field(const Splitter& row, std::optional<std::size_t> column,
                               const char* name) {
  if (!column) return {};
  const std::string_view text = row[*column];
  if (unpadded(text).empty()) throw BadRow(row.line(), std::string("the ") + name + " is empty");
  if (text.size() <= max_field_bytes) return text;
  throw BadRow(row.line(), std::string("the ") + name + " is longer than the limit of " +
                               std::to_string(max_field_bytes) + " bytes");
}

/// Tells a timestamp from the label of a summary, such as Mean, 2026-01 or 2026-01-01 Total. That
/// is by how many numbers it has, up to the three of a date, and by whether it has a word.
std::pair<int, bool> form_of(std::string_view timestamp) {
  int numbers = 0;
  bool has_word = false;
  for (char before = ' '; const char c : unpadded(timestamp)) {
    numbers += static_cast<int>(is_digit(c) && !is_digit(before));
    has_word = has_word || (is_letter(c) && is_letter(before));
    before = c;
  }
  return {std::min(numbers, 3), has_word};
}

bool same_form(std::string_view a, std::string_view b) {
  const auto alike = [](char x, char y) { return x == y || (is_digit(x) && is_digit(y)); };
  const auto is_plain = [](std::string_view text) {
    Number number;
    return number.read(text) == Number::Kind::finite && number.unit.empty();
  };
  return std::ranges::equal(a, b, alike) || form_of(a) == form_of(b) ||
         (is_plain(a) && is_plain(b));
}

}  // namespace

Table::Table(Dialect dialect, const Listener& listener)
    : dialect_(std::move(dialect)), listener_(listener) {
  for (const std::string& text : dialect_.missing) {
    Number number;
    if (number.read(text) == Number::Kind::finite && !number.doubtful)
      missing_numbers_.push_back(number.value);
  }
  if (!dialect_.header) return;
  read_line({*dialect_.header + '\n', 0});
  if (!row_ || !header_.lack.empty()) throw Malformed(0, "it does not name the columns to read");
}

void Table::feed(std::string_view bytes, bool last) {
  std::string_view text = decoder_.decode(bytes, last);
  while (const auto line = lines_.take(text)) read_line(*line);
  if (decoder_.problem) throw Malformed(lines_.number(), *decoder_.problem);
  text = last ? "\n" : "";
  if (const auto line = lines_.take(text)) read_line(*line);
}

void Table::pause() {
  if (row_ || !search_.complaint || std::exchange(warned_of_header_, true)) return;
  const Malformed& complaint = *search_.complaint;
  listener_.on_warning(complaint.line, std::string("so far, ") + complaint.what());
}

bool Table::finish() {
  feed({}, true);
  if (row_) row_->finish();
  if (!row_ && search_.complaint) throw Malformed(*search_.complaint);
  if (!header_.lack.empty() && !any_row_) throw Malformed(bad_.first_line, header_.lack);
  if (!any_text_) listener_.on_warning(1, "the input is empty");
  return any_text_ && missing_.count + commented_.count + bad_.count == 0;
}

void Table::report() const {
  for (const Tally& tally : {missing_, commented_, bad_}) {
    if (tally.count == 0) continue;
    const std::string rows = tally.count == 1 ? "1 row" : std::to_string(tally.count) + " rows";
    listener_.on_warning(tally.first_line, "skipped " + rows + tally.kind + ", starting here");
  }
}

void Table::read_line(Line line) try {
  any_text_ = any_text_ || (line.number != 0 && !unpadded(line.text).empty());
  if (row_) {
    Splitter& row = *row_;
    if (!row.open() && line.text.starts_with("\ufeff")) line.text.remove_prefix(3);  // From `cat`.
    if (line.text.starts_with('#') && !row.open() && skip_comment(line)) return;
    if (row.add(line) && !row.blank_from(0)) read_row(row, line);
  } else if (const auto header = search_.add(line)) {
    row_.emplace(header->delimiter);
    use(*header, line.number);
  }
} catch (const BadRow& bad) {
  reject(bad);
}

// Data may start with # too, as the series #ops does, and so may the header of another table.
bool Table::skip_comment(const Line& line) {
  Splitter row(header_.delimiter);
  const bool sound = row.try_add(line);
  const bool prose = line.text.find(", ") != std::string::npos;
  if (sound && take_header(row, prose)) return true;
  const bool as_wide = row.size() == header_.width || row.size() == width_;
  if (sound && (as_wide || has_value(row, header_))) {
    if (dialect_.hash_lines == Dialect::Hash::data) return false;
    if (dialect_.hash_lines == Dialect::Hash::refuse) {
      throw Malformed(line.number,
                      "this line could be a comment, a row or the header of another table; pass "
                      "--hash-lines=comment or --hash-lines=data, or split the file");
    }
  }
  note(commented_, line.number);
  return true;
}

// A row that names only the timestamp's or the series' column starts a table of other values.
bool Table::take_header(const Splitter& row, bool only_complete) {
  const Header header = as_header(row, dialect_);
  const bool named = header.series || (header.timestamp && !dialect_.timestamp_column.empty());
  if (!header.lack.empty() && (only_complete || !named)) return false;
  use(header, row.line());
  return true;
}

void Table::use(const Header& header, std::uint64_t line) {
  if (header.width != header_.width) width_ = 0;
  header_ = header;
  // Under a later header without it, all series would run into one.
  if (header.series && !dialect_.series_column) dialect_.series_column = "series";
  if (!header.lack.empty()) throw BadRow(line, header.lack);
}

void Table::read_row(const Splitter& row, const Line& line) {
  using Kind = Number::Kind;
  const bool has_column = header_.value && header_.value < row.size();
  const std::string_view value = has_column ? unpadded(row[*header_.value]) : "?";
  const bool listed = std::ranges::find(dialect_.missing, value) != dialect_.missing.end();
  const Kind kind = listed ? Kind::missing : reading_.number.read(value);
  if (kind != Kind::finite && take_header(row, kind == Kind::missing)) return;
  if (!header_.lack.empty()) throw BadRow(row.line(), header_.lack);
  check_width(header_, row, line);
  if (kind == Kind::missing) return note(missing_, row.line());
  if (kind != Kind::finite) {
    const char* fault =
        kind == Kind::other ? " is not a number" : " is outside the range of a finite double";
    throw BadRow(row.line(),
                 "the value " + excerpt(value) + fault +
                     (has_digit(value) ? "; export plain numbers"
                                       : "; if it stands for none, give it to --missing"));
  }
  checked_field(row, header_.value, "value");
  reading_.line = row.line();
  reading_.series = checked_field(row, header_.series, "series name");
  reading_.timestamp = checked_field(row, header_.timestamp, "timestamp");
  if (!dialect_.keep_unlike_rows) compare_with_others(row);
  decimal_mark_.apply(reading_.number, row.line(), header_.delimiter);
  any_row_ = true;
  if (std::ranges::count(missing_numbers_, reading_.number.value) != 0)
    return note(missing_, row.line());
  listener_.on_reading(reading_);
}

void Table::compare_with_others(const Splitter& row) {
  const std::string& timestamp = reading_.timestamp;
  const auto refuse = [&](const std::string& cause) {
    throw BadRow(row.line(), cause + "; if it is data, pass --keep-unlike-rows");
  };
  // Among timestamps such as Jan and Feb, only its word gives away a spreadsheet's row of totals.
  const auto is_label = [&](std::string_view word) { return same_name(timestamp, word); };
  if (!has_digit(timestamp) && std::ranges::any_of(summaries, is_label))
    refuse("the timestamp " + excerpt(timestamp) + " marks a summary of rows");
  if (timestamp_.empty()) std::tie(timestamp_, timestamp_line_) = std::pair(timestamp, row.line());
  if (width_ == 0) std::tie(width_, width_line_) = std::pair(row.size(), row.line());
  if (!same_form(timestamp, timestamp_)) {
    refuse("the timestamp " + excerpt(timestamp) + " is unlike " + excerpt(timestamp_) + " in " +
           line_name(timestamp_line_));
  }
  if (row.size() != width_) {
    refuse("this row has " + std::to_string(row.size()) + " fields, but " + line_name(width_line_) +
           " has " + std::to_string(width_));
  }
}

void Table::reject(const BadRow& row) {
  if (dialect_.skip_bad_rows) return note(bad_, row.line, row.what());
  throw Malformed(row.line, std::string(row.what()) + " (--skip-bad-rows leaves such rows out)");
}

void Table::note(Tally& tally, std::uint64_t line, const std::string& text) {
  if (tally.count++ == 0) tally.first_line = line;
  if (tally.count <= tally.named) listener_.on_warning(line, text);
}

}  // namespace anomaly
