#include "stream_anomaly/input/decimals.hpp"

#include "stream_anomaly/input/malformed.hpp"
#include "stream_anomaly/input/text.hpp"

namespace anomaly {
namespace {

std::string name_of(char mark) { return mark == '.' ? "point" : "comma"; }

/// A doubtful number as the file spells it.
std::string spelling_of(Number number) {
  std::ranges::replace(number.text, '.', number.mark);
  return excerpt(number.text);
}

/// Offers the number's own mark only if no other value has ruled that out.
Malformed ambiguous(Reading row, bool either) {
  Number& number = row.number;
  std::string cause = "the value " + spelling_of(number) + " is ambiguous: pass ";
  if (either) cause += "--decimal=" + name_of(number.mark) + " for " + number.text + ", or ";
  number.take_mark_for_grouping();
  return {row.line, cause + "--decimal=" + name_of(number.mark) + " for " + number.text};
}

}  // namespace

void Decimals::add(Reading& row, char delimiter) {
  const Number& number = row.number;
  may_guess_ = may_guess_ && delimiter == ';' && number.mark != 0;
  if (number.mark != 0 && !number.doubtful) {
    if (mark_ == 0) std::tie(mark_, mark_line_) = std::pair(number.mark, row.line);
    if (mark_ != number.mark) {
      const std::string other =
          mark_line_ == 0 ? "--decimal says " : line_name(mark_line_) + " was read with a decimal ";
      throw Malformed(row.line, "the value needs a decimal " + name_of(number.mark) + ", but " +
                                    other + name_of(mark_));
    }
    groups_ = groups_ || number.grouped;
  }
  if (mark_ != 0 || (!number.doubtful && held_.empty())) {
    settle();
    return pass(row);
  }
  if (held_.empty()) presumes_point_ = number.mark == '.' && delimiter != ';';
  held_.push_back(row);
  if (held_.size() == max_held_rows) settle();
}

void Decimals::settle() {
  if (held_.empty()) return;
  std::vector<Reading> rows = std::exchange(held_, {});
  if (mark_ == 0) {
    // Where every value is like this, the two readings differ by one factor, which scores ignore.
    // Even so, only a file with semicolons gives a reason to prefer one.
    const Reading& first = rows.front();
    if (!presumes_point_ && !may_guess_) throw ambiguous(first, true);
    std::tie(mark_, mark_line_) = std::pair(first.number.mark, first.line);
    if (!presumes_point_) {
      listener_.on_warning(first.line, "reading " + spelling_of(first.number) + " as " +
                                           first.number.text + "; if the " + name_of(mark_) +
                                           " groups thousands, say so with --decimal");
    }
  }
  for (Reading& row : rows) pass(row);
}

void Decimals::pass(Reading& row) const {
  if (row.number.doubtful && row.number.mark != mark_) {
    if (!groups_) throw ambiguous(row, false);
    row.number.take_mark_for_grouping();
  }
  listener_.on_reading(row);
}

}  // namespace anomaly
