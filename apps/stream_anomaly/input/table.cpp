#include "stream_anomaly/input/table.hpp"

#include <algorithm>
#include <utility>

#include "stream_anomaly/input/padding.hpp"

namespace anomaly {
namespace {

/// Fields that the header lacks must be empty, and only unused ones may be left off the end.
void check_width(const Header& header, const Splitter& row) {
  const std::size_t width = header.names.size();
  if (row.size() == width) return;
  const auto refuse = [&](const char* hint) {
    throw Malformed(row.line(), "the header has " + std::to_string(width) +
                                    " fields, but this row has " + std::to_string(row.size()) +
                                    hint);
  };
  if (row.size() <= std::max({header.timestamp, header.value, header.series.value_or(0)})) {
    refuse("");
  }
  if (row.size() < width) return;
  const std::string_view next = row[header.value + 1];
  if (header.delimiter == ',' && !next.empty() && row[header.value].find('.') == next.npos &&
      next.find_first_not_of("0123456789.") == next.npos) {
    refuse("; a value with a comma needs quotes");
  }
  if (!row.blank_from(width)) refuse("");
}

std::string_view checked_field(const Splitter& row, std::size_t column, const char* name) {
  const std::string_view text = row[column];
  if (unpadded(text).empty()) {
    throw Malformed(row.line(), std::string("the ") + name + " is empty");
  }
  if (text.size() > max_field_bytes) {
    throw Malformed(row.line(), std::string("the ") + name + " is longer than the limit of " +
                                    std::to_string(max_field_bytes) + " bytes");
  }
  return text;
}

/// Any text may be a timestamp, so only its label gives away a spreadsheet's row of totals.
void refuse_summary(std::string_view timestamp, std::uint64_t line) {
  if (timestamp.front() >= '0' && timestamp.front() <= '9') return;
  for (const std::string_view label : {"total", "subtotal", "grand total", "sum", "average"}) {
    if (timestamp.size() != label.size() || !same_name(timestamp, label)) continue;
    throw Malformed(line, "the timestamp " + excerpt(timestamp) +
                              " marks a summary of other rows; remove this one");
  }
}

}  // namespace

Table::Body::Body(Header found, char decimal_mark, const Listener& listener)
    : header(std::move(found)),
      row(header.delimiter),
      decimals(decimal_mark, header.delimiter, listener) {}

Table::Table(const Dialect& dialect, const Listener& listener)
    : dialect_(dialect), listener_(listener), search_(dialect) {
  if (!dialect.header) return;
  read_line({*dialect.header + '\n', 0});
  if (!body_) throw Malformed(0, "it does not name the columns to read");
}

void Table::pause() {
  if (body_) {
    body_->decimals.settle();
  } else if (search_.passed_titles() && !std::exchange(warned_of_header_, true)) {
    const Malformed complaint = search_.complaint();
    listener_.on_warning(complaint.line, std::string("so far, ") + complaint.what());
  }
}

void Table::finish() {
  read({}, true);
  if (body_) {
    body_->decimals.settle();
    body_->row.finish();
  } else if (search_.passed_titles()) {
    throw search_.complaint();
  } else {
    listener_.on_warning(1, "the input is empty");
  }
}

void Table::report_skipped() const {
  if (skipped_ == 0) return;
  listener_.on_warning(first_skipped_,
                       skipped_ == 1 ? "skipped 1 row with an empty or NaN value"
                                     : "skipped " + std::to_string(skipped_) +
                                           " rows with an empty or NaN value, this one first");
}

void Table::read(std::string_view bytes, bool last) {
  try {
    read_text(decoder_.decode(bytes, last));
    if (!decoder_.problem().empty()) throw Malformed(lines_.number(), decoder_.problem());
    if (last) read_text("\n");
  } catch (const Malformed&) {
    if (body_) body_->decimals.settle();  // If this throws, it is about an earlier line.
    throw;
  }
}

void Table::read_text(std::string_view text) {
  while (const auto line = lines_.take(text)) read_line(*line);
}

void Table::read_line(const Line& line) {
  if (body_) {
    if (body_->row.add(line) && !body_->row.blank_from(0)) read_row(*body_);
  } else if (auto header = search_.add(line)) {
    body_.emplace(std::move(*header), dialect_.decimal_mark, listener_);
  }
}

void Table::read_row(Body& body) {
  const Header& header = body.header;
  const Splitter& row = body.row;
  check_width(header, row);

  const std::string_view value = unpadded(row[header.value]);
  const auto kind = value == dialect_.missing ? Number::Kind::missing : number_.read(value);
  if (kind == Number::Kind::missing) {
    if (skipped_++ == 0) first_skipped_ = row.line();
    return;
  }
  if (kind != Number::Kind::finite) {
    if (header.repeated_by(row)) return;  // As `cat` or a rotated log leaves it.
    throw Malformed(row.line(), "the value " + excerpt(value) +
                                    (kind == Number::Kind::other
                                         ? " is not a number; if it stands for none, pass --missing"
                                         : " is outside the range of a finite double"));
  }
  checked_field(row, header.value, "value");
  const auto series = header.series ? checked_field(row, *header.series, "series name") : "";
  const auto timestamp = checked_field(row, header.timestamp, "timestamp");
  refuse_summary(timestamp, row.line());
  body.decimals.add(row.line(), series, timestamp, number_);
}

}  // namespace anomaly
