#include "stream_anomaly/input/number.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <tuple>

#include "stream_anomaly/input/malformed.hpp"
#include "stream_anomaly/input/text.hpp"

namespace anomaly {
namespace {

std::string name_of(char mark) { return mark == '.' ? "point" : "comma"; }

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take_digits(std::string_view& text) {
  const std::size_t count = std::find_if_not(text.begin(), text.end(), is_digit) - text.begin();
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

/// Moves every ",ddd" from the front of `rest` to the number's text, for whichever separator is
/// there. A point or comma that comes once and ends the number is left, and marked as doubtful.
void take_groups(std::string_view& rest, Number& number) {
  for (const std::string_view separator : {".", ",", " ", "'", "\u00a0", "\u202f", "\u2019"}) {
    std::string_view ahead = rest;
    if (!take(ahead, separator)) continue;
    if (take_digits(ahead).size() != 3) return;
    if (separator == "." || separator == ",") {
      number.doubtful = ahead.empty();
      if (!ahead.starts_with('.') && !ahead.starts_with(',')) return;
      number.mark = separator == "." ? ',' : '.';
    }
    for (ahead = rest; take(ahead, separator); rest = ahead) {
      const std::string_view group = take_digits(ahead);
      if (group.size() != 3) return;
      number.text += group;
    }
    return;
  }
}

}  // namespace

Number::Kind Number::read(std::string_view field) {
  text.clear();
  mark = 0;
  unit.clear();
  doubtful = false;
  std::string_view rest = unpadded(field);
  if (rest.empty()) return Kind::missing;

  // A unit follows the last digit and starts like a word, or is a currency in front of the first.
  const std::size_t digits_end = rest.find_last_of("0123456789") + 1;
  const std::string_view after = digits_end != 0 ? unpadded(rest.substr(digits_end)) : "";
  if (!after.empty() && (is_letter(after[0]) || after[0] == '%' || after[0] == '$')) {
    unit = after;
    rest = rest.substr(0, digits_end);
  }
  if (take(rest, "-") || take(rest, "\u2212")) text += '-';
  if (text.empty()) take(rest, "+");
  for (const std::string_view currency : {"$", "€", "£", "¥"}) {
    if (digits_end != 0 && take(rest, currency)) unit += currency;
  }
  const std::string_view whole = take_digits(rest);
  text += whole;
  if (!whole.empty() && whole.size() <= 3 && whole[0] != '0') take_groups(rest, *this);
  if (rest.starts_with('.') || rest.starts_with(',')) {
    if (mark != 0 && mark != rest[0]) return Kind::other;
    mark = rest[0];
    rest.remove_prefix(1);
    text += '.';
  } else if (rest.starts_with('-')) {
    return Kind::other;  // A second sign.
  }
  text += rest;

  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (end != last || error == std::errc::invalid_argument) return Kind::other;
  if (error != std::errc{} || std::isinf(value)) return Kind::out_of_range;
  return std::isnan(value) ? Kind::missing : Kind::finite;
}

void DecimalMark::apply(Number& number, std::uint64_t line, char delimiter) {
  if (number.mark == 0) return;
  // Semicolons are what spreadsheets write where a point groups thousands.
  if (mark_ == 0 && (!number.doubtful || (number.mark == '.' && delimiter != ';')))
    std::tie(mark_, line_, is_presumed_) = std::tuple(number.mark, line, true);
  if (number.mark == mark_) {
    is_presumed_ = is_presumed_ && number.doubtful;
    return;
  }
  if (!number.doubtful) {
    throw Malformed(line, "the value needs a decimal " + name_of(number.mark) + ", but " +
                              (line_ == 0 ? "--decimal says "
                                          : "for lack of --decimal, " + line_name(line_) +
                                                " was read with a decimal ") +
                              name_of(mark_));
  }
  const std::string fraction = number.text;
  std::erase(number.text, '.');
  std::from_chars(number.text.data(), number.text.data() + number.text.size(), number.value);
  if (mark_ != 0 && !is_presumed_) return;
  throw Malformed(line, "the value is ambiguous: pass --decimal=" + name_of(number.mark) + " for " +
                            fraction + ", or --decimal=" + name_of(number.mark == '.' ? ',' : '.') +
                            " for " + number.text);
}

}  // namespace anomaly
