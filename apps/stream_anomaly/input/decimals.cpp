#include "stream_anomaly/input/decimals.hpp"

#include <algorithm>
#include <utility>

#include "stream_anomaly/input/malformed.hpp"

namespace anomaly {
namespace {

std::string name_of(char mark) { return mark == '.' ? "point" : "comma"; }

/// Of a doubtful number, which has nothing else to restore.
std::string spelling_of(const Number& number) {
  std::string text = number.text;
  std::replace(text.begin(), text.end(), '.', number.mark);
  return excerpt(text);
}

Malformed ambiguous(std::uint64_t line, const Number& number) {
  Number grouped = number;
  grouped.take_mark_for_grouping();
  return {line, "the value " + spelling_of(number) +
                    " is ambiguous: pass --decimal=" + name_of(number.mark) + " for " +
                    number.text + ", or --decimal=" + name_of(number.mark == '.' ? ',' : '.') +
                    " for " + grouped.text};
}

}  // namespace

void Decimals::add(std::uint64_t line, std::string_view series, std::string_view timestamp,
                   Number& number) {
  learn(line, number);
  if (mark_ == 0 && (number.doubtful || !held_.empty())) {
    held_.push_back({line, std::string(series), std::string(timestamp), number});
    if (held_.size() == max_held_rows) settle();
    return;
  }
  settle();
  pass(line, series, timestamp, number);
}

void Decimals::learn(std::uint64_t line, const Number& number) {
  if (number.mark == 0) {
    any_whole_ = true;
    return;
  }
  // Only semicolons, or a comma in an earlier value, are a reason to doubt a point.
  if (number.doubtful &&
      (mark_ != 0 || number.mark == ',' || delimiter_ == ';' || !held_.empty())) {
    return;
  }
  if (mark_ == 0) {
    mark_ = number.mark;
    mark_line_ = line;
  } else if (mark_ != number.mark) {
    const std::string other = mark_line_ == 0 ? "--decimal says " + name_of(mark_)
                                              : "line " + std::to_string(mark_line_) +
                                                    " was read with a decimal " + name_of(mark_);
    throw Malformed(line, "the value needs a decimal " + name_of(number.mark) + ", but " + other);
  }
  groups_ = groups_ || number.grouped;
}

void Decimals::settle() {
  if (held_.empty()) return;
  std::vector<Held> rows = std::exchange(held_, {});
  if (mark_ == 0) {
    // Where every value is like this, the two readings differ by one factor, which scores ignore.
    // Even so, only a file with semicolons gives a reason to prefer one.
    const Held& first = rows.front();
    if (delimiter_ != ';' || any_whole_) throw ambiguous(first.line, first.number);
    mark_ = first.number.mark;
    mark_line_ = first.line;
    listener_.on_warning(first.line, "reading " + spelling_of(first.number) + " as " +
                                         first.number.text + "; if the " + name_of(mark_) +
                                         " groups thousands, say so with --decimal");
  }
  for (Held& row : rows) pass(row.line, row.series, row.timestamp, row.number);
}

void Decimals::pass(std::uint64_t line, std::string_view series, std::string_view timestamp,
                    Number& number) const {
  if (number.doubtful && number.mark != mark_) {
    if (!groups_) throw ambiguous(line, number);
    number.take_mark_for_grouping();
  }
  listener_.on_reading({line, series, timestamp, number.text, number.value});
}

}  // namespace anomaly
