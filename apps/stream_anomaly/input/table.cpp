#include "stream_anomaly/input/table.hpp"

#include "stream_anomaly/input/text.hpp"

namespace anomaly {
namespace {

constexpr std::string_view summary_labels[] = {"total", "subtotal", "grand total", "sum",
                                               "average"};

/// Fields that the header lacks must be empty, and only unused ones may be left off the end.
void check_width(const Header& header, const Splitter& row) {
  const char* problem = nullptr;
  if (row.size() <= std::max({header.timestamp, header.value, header.series})) problem = "";
  if (row.size() > header.width) {
    if (!row.blank_from(header.width)) problem = "";
    const std::size_t value = header.value.value_or(0);
    if (header.delimiter == ',' && !row[value + 1].empty() &&
        row[value].find('.') == std::string::npos &&
        row[value + 1].find_first_not_of("0123456789.") == std::string::npos) {
      problem = "; a value with a comma needs quotes";
    }
  }
  if (problem == nullptr) return;
  throw BadRow(row.line(), "the header has " + std::to_string(header.width) +
                               " fields, but this row has " + std::to_string(row.size()) + problem);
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

/// The pattern of a timestamp, with 0 for each number and a for each word. Fractions of a second
/// and the sign of a time zone vary within one export, so they make no difference.
std::string form_of(std::string_view timestamp) {
  std::string form;
  for (const char c : unpadded(timestamp)) {
    const char kind = is_digit(c) ? '0' : is_letter(c) ? 'a' : c == '+' ? '-' : c;
    if (!form.ends_with(kind)) form += kind;
    if (form.ends_with(":0.0") || form.ends_with(":0,0")) form.resize(form.size() - 2);
  }
  Number number;
  return number.read(timestamp) == Number::Kind::finite ? '0' + number.unit : form;
}

bool same_form(std::string_view a, std::string_view b) {
  const auto alike = [](char x, char y) { return x == y || (is_digit(x) && is_digit(y)); };
  return std::ranges::equal(a, b, alike) || form_of(a) == form_of(b);
}

}  // namespace

Table::Table(const Dialect& dialect, const Listener& listener)
    : dialect_(dialect),
      listener_(listener),
      decimals_(dialect.decimal_mark,
                {[this](const Reading& row) { pass(row); }, listener.on_warning}) {
  for (const std::string& text : dialect.missing) {
    Number number;
    if (number.read(text) == Number::Kind::finite && !number.doubtful)
      missing_numbers_.push_back(number.value);
  }
  if (!dialect.header) return;
  read_line({*dialect.header + '\n', 0});
  if (!row_) throw Malformed(0, "it does not name the columns to read");
}

void Table::feed(std::string_view bytes, bool last) try {
  std::string_view text = decoder_.decode(bytes, last);
  while (const auto line = lines_.take(text)) read_line(*line);
  if (decoder_.problem) throw Malformed(lines_.number(), *decoder_.problem);
  text = last ? "\n" : "";
  if (const auto line = lines_.take(text)) read_line(*line);
} catch (const Malformed&) {
  decimals_.settle();  // If this throws, it is about an earlier line.
  throw;
}

void Table::hurry() {
  if (decimals_.presumes_point()) decimals_.settle();
}

void Table::pause() {
  decimals_.settle();
  if (row_ || !search_.complaint || std::exchange(warned_of_header_, true)) return;
  listener_.on_warning(search_.complaint->line,
                       std::string("so far, ") + search_.complaint->what());
}

bool Table::finish() {
  feed({}, true);
  decimals_.settle();
  if (row_) row_->finish();
  if (!row_ && search_.complaint) throw Malformed(*search_.complaint);
  if (!any_text_) listener_.on_warning(1, "the input is empty");
  return any_text_ && bad_.count == 0;
}

void Table::report() const {
  for (const Tally& tally : {missing_, commented_, bad_, unlike_}) {
    if (tally.count == 0) continue;
    listener_.on_warning(tally.first_line, tally.verb + std::to_string(tally.count) +
                                               (tally.count == 1 ? " row" : " rows") + tally.kind +
                                               (tally.count == 1 ? "" : ", this one first"));
  }
}

void Table::read_line(const Line& line) try {
  any_text_ = any_text_ || (line.number != 0 && !unpadded(line.text).empty());
  if (row_) {
    Splitter& row = *row_;
    if (line.text.starts_with('#') && !row.open() && skip_comment(line)) return;
    if (row.add(line) && !row.blank_from(0)) read_row(row);
  } else if (const auto header = search_.add(line)) {
    header_ = *header;
    row_.emplace(header_.delimiter);
  }
} catch (const BadRow& bad) {
  reject(bad);
}

// A row may start with # too, as with the series #ops or the value #N/A. A line that looks like a
// row is a comment only if its # stands apart or spoils a timestamp, and then it is counted.
bool Table::skip_comment(const Line& line) {
  if (hash_is_data_) return false;
  Splitter row(header_.delimiter);
  if (!row.try_add(line) || take_header(row, false) || header_.timestamp >= row.size()) return true;
  const bool apart = line.text.starts_with("# ");
  const bool dated = row[header_.timestamp.value_or(0)].find_first_of("0123456789") == 0;
  if (!dated && !has_value(row, header_) && (apart || header_.value != 0)) return true;
  if (timestamp_.empty() ? apart && header_.series != 0 : apart || header_.timestamp == 0) {
    note(commented_, line.number);
    return true;
  }
  listener_.on_warning(line.number, "this and later lines that start with # are read as rows");
  hash_is_data_ = true;
  return false;
}

bool Table::take_header(const Splitter& row, bool only_complete) {
  const Header header = as_header(row, dialect_);
  if (!header.timestamp || (only_complete && !header.lack.empty())) return false;
  if (header.width != header_.width) width_ = 0;
  header_ = header;
  if (!header.lack.empty()) throw BadRow(row.line(), header.lack);
  return true;
}

void Table::read_row(const Splitter& row) {
  using Kind = Number::Kind;
  const bool has_column = header_.value && header_.value < row.size();
  const std::string_view value = has_column ? unpadded(row[*header_.value]) : "?";
  const bool listed = std::ranges::find(dialect_.missing, value) != dialect_.missing.end();
  const Kind kind = listed ? Kind::missing : reading_.number.read(value);
  if (kind != Kind::finite && take_header(row, kind == Kind::missing)) return;
  if (!header_.lack.empty()) throw BadRow(row.line(), header_.lack);
  check_width(header_, row);
  if (kind == Kind::missing) return note(missing_, row.line());
  if (kind != Kind::finite) {
    throw BadRow(row.line(),
                 "the value " + excerpt(value) +
                     (kind == Kind::other ? " is not a number"
                                          : " is outside the range of a finite double") +
                     "; if it stands for none, give it as --missing=TEXT");
  }
  checked_field(row, header_.value, "value");
  reading_.line = row.line();
  reading_.series = checked_field(row, header_.series, "series name");
  reading_.timestamp = checked_field(row, header_.timestamp, "timestamp");
  compare_with_others(row);
  decimals_.add(reading_, header_.delimiter);
}

void Table::compare_with_others(const Splitter& row) {
  const std::string& timestamp = reading_.timestamp;
  const auto has_digit = [](std::string_view text) { return std::ranges::any_of(text, is_digit); };
  // Among timestamps such as Jan and Feb, only its word gives away a spreadsheet's row of totals.
  const auto is_label = [&](std::string_view word) { return same_name(timestamp, word); };
  if (!has_digit(timestamp) && ((dialect_.skip_bad_rows && has_digit(timestamp_)) ||
                                std::ranges::any_of(summary_labels, is_label))) {
    throw BadRow(row.line(),
                 "the timestamp " + excerpt(timestamp) + " marks a summary of other rows");
  }
  if (width_ == 0) std::tie(width_, width_line_) = std::pair(row.size(), row.line());
  if (!timestamp_.empty() && !same_form(timestamp, timestamp_)) {
    return note(unlike_, row.line(),
                "the timestamp " + excerpt(timestamp) + " is unlike " + excerpt(timestamp_) +
                    " in " + line_name(timestamp_line_));
  }
  std::tie(timestamp_, timestamp_line_) = std::tie(timestamp, reading_.line);
  if (row.size() == width_) return;
  note(unlike_, row.line(),
       "this row has " + std::to_string(row.size()) + " fields, but " + line_name(width_line_) +
           " has " + std::to_string(width_));
}

// Only here is the value final: 9.999 may have become 9999.
void Table::pass(const Reading& row) try {
  const bool listed = std::ranges::count(missing_numbers_, row.number.value) != 0;
  listed ? note(missing_, row.line) : listener_.on_reading(row);
} catch (const BadRow& bad) {
  reject(bad);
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
