// Reads printf's formats. The compiler does so to check them, a kernel to find the strings that it
// must send, and the host to make the text.
#pragma once

#include <hoststream/detail/wire/log_entry.hpp>

namespace hoststream::detail {

/// The largest width or precision.
inline constexpr int widest_field = 4096;

HOSTSTREAM_INLINE constexpr bool is_one_of(char letter, const char* letters) {
  for (; *letters != 0; ++letters) {
    if (*letters == letter) return true;
  }
  return false;
}

/// One conversion of a format, such as %-8.3f.
struct Conversion {
  static constexpr int absent = -1;
  static constexpr int starred = -2;  ///< An argument gives the number.

  /// Reads the first conversion at or after `at`. If there is none, `begin` is `size`.
  HOSTSTREAM_INLINE constexpr Conversion(const char* format, u32 size, u32 at) {
    while (at < size && format[at] != '%') ++at;
    begin = flags_end = end = at;
    if (at == size) return;
    for (++end; end < size && is_flag(format[end]);) ++end;
    flags_end = end;
    width = read_number(format, size);
    if (skip(format, size, '.')) {
      precision = read_number(format, size);
      if (precision == absent) precision = 0;
    }
    if (skip(format, size, 'h')) {
      integer_bits = skip(format, size, 'h') ? 8 : 16;
    } else if (end < size && is_length(format[end])) {
      integer_bits = 64;
      if (format[end++] == 'l') skip(format, size, 'l');
    }
    if (end < size) letter = format[end++];
  }

  u32 begin = 0;  ///< The place of the percent sign.
  u32 flags_end = 0;
  u32 end = 0;
  int width = absent;
  int precision = absent;
  u32 integer_bits = 0;  ///< What a length such as h or ll asks for, or 0 without one.
  char letter = 0;

 private:
  HOSTSTREAM_INLINE static constexpr bool is_flag(char c) {
    return c == '-' || c == '+' || c == ' ' || c == '#' || c == '0';
  }
  HOSTSTREAM_INLINE static constexpr bool is_length(char c) {
    return c == 'l' || c == 'z' || c == 'j' || c == 't' || c == 'L';
  }
  HOSTSTREAM_INLINE constexpr bool skip(const char* format, u32 size, char wanted) {
    const bool found = end < size && format[end] == wanted;
    if (found) ++end;
    return found;
  }
  /// Any number above `widest_field` is given as the first such number.
  HOSTSTREAM_INLINE constexpr int read_number(const char* format, u32 size) {
    if (skip(format, size, '*')) return starred;
    int number = absent;
    for (; end < size && format[end] >= '0' && format[end] <= '9'; ++end) {
      number = smaller((number == absent ? 0 : number * 10) + format[end] - '0', widest_field + 1);
    }
    return number;
  }
};

/// Why a format does not fit its arguments.
enum class Misfit : Byte {
  none,
  too_few_arguments,
  too_many_arguments,
  wrong_type,
  writes_memory,
  unknown_conversion,
  too_wide
};

/// What a conversion takes. `bits` is an integer or a pointer.
enum class Wanted : Byte { integer, bits, real, string };

HOSTSTREAM_INLINE constexpr bool fits(Wanted wanted, ArgumentKind kind) {
  if (wanted == Wanted::integer) return kind <= ArgumentKind::wide;
  if (wanted == Wanted::string) return kind >= ArgumentKind::chars;
  return (wanted == Wanted::real) == (kind == ArgumentKind::real);
}

/// The arguments that a format takes.
struct Signature {
  /// As a count: the format is not known, so any arguments may fit.
  static constexpr u32 any = ~0U;

  HOSTSTREAM_INLINE constexpr void add(Wanted next) {
    if (count < most_log_arguments) wanted |= u64{static_cast<Byte>(next)} << 2 * count;
    ++count;
  }

  /// Gives the first way in which the format does not fit arguments of these kinds.
  HOSTSTREAM_INLINE constexpr Misfit misfit(const ArgumentKind* kinds, u32 given) const {
    if (flaw != Misfit::none || count == any) return flaw;
    if (given < count) return Misfit::too_few_arguments;
    if (given > count) return Misfit::too_many_arguments;
    for (u32 i = 0; i < count && i < most_log_arguments; ++i) {
      if (!fits(static_cast<Wanted>(wanted >> 2 * i & 3), kinds[i])) return Misfit::wrong_type;
    }
    return Misfit::none;
  }

  u64 wanted = 0;  ///< Two bits for each argument, from the lowest on.
  u32 count = 0;
  Misfit flaw = Misfit::none;  ///< What is wrong with the format, whatever the arguments are.
};

HOSTSTREAM_INLINE constexpr Signature signature_of(const char* format, u32 size) {
  Signature found;
  for (Conversion next(format, size, 0); next.begin != size; next = {format, size, next.end}) {
    if (next.letter == '%') continue;
    if (next.width > widest_field || next.precision > widest_field) return {0, 0, Misfit::too_wide};
    if (next.width == Conversion::starred) found.add(Wanted::integer);
    if (next.precision == Conversion::starred) found.add(Wanted::integer);
    if (is_one_of(next.letter, "diuoxXp")) {
      found.add(Wanted::bits);
    } else if (is_one_of(next.letter, "fFeEgGaA")) {
      found.add(Wanted::real);
    } else if (is_one_of(next.letter, "cs") && next.integer_bits == 0) {
      found.add(next.letter == 's' ? Wanted::string : Wanted::integer);
    } else {
      return {0, 0, next.letter == 'n' ? Misfit::writes_memory : Misfit::unknown_conversion};
    }
  }
  return found;
}

/// `source` is what follows a check's condition. True if it starts with the rest of a template's
/// arguments, as `3>(i)` does once the preprocessor has cut `inside<2, 3>(i)` at its comma.
HOSTSTREAM_INLINE constexpr bool closes_a_template(const char* source) {
  int brackets = 0, angles = 0;
  bool closes = false;
  // Only the first argument is the format, unless it is a number and so cannot be one.
  const bool is_number = is_one_of(*source, "0123456789");
  for (char before = 0; *source != 0 && *source != '"'; before = *source++) {
    if (is_one_of(*source, "?'")) return false;  // A comparison may choose the format.
    if (*source == ',' && brackets == 0 && !is_number) break;
    brackets += int{is_one_of(*source, "([{")} - int{is_one_of(*source, ")]}")};
    if (brackets == 0 && before != '-') angles += int{*source == '<'} - int{*source == '>'};
    closes = closes || angles < 0;
  }
  return closes;
}

template <bool is_cut>
struct WholeCondition {
  static_assert(!is_cut,
                "hoststream: the condition of a HOSTSTREAM_CHECK has a comma between a template's "
                "arguments; put parentheses around the condition");
};

/// `source` is a macro's arguments as they were written. If the first is a string literal whose
/// conversions can be read there, this gives its signature. Otherwise the host checks the format.
HOSTSTREAM_INLINE constexpr Signature signature_in_source(const char* source) {
  constexpr Signature unknown{0, Signature::any};
  u32 size = 0;
  for (bool quoted = false; source[size] != 0 && (quoted || source[size] != ','); ++size) {
    if (source[size] == '"') {
      quoted = !quoted;
    } else if (!quoted && source[size] != ' ') {
      return unknown;
    } else if (source[size] == '\\') {
      ++size;
      if (!is_one_of(source[size], "ntr\"'\\")) return unknown;
    }
  }
  for (Conversion next(source, size, 0); next.begin != size; next = {source, size, next.end}) {
    if (next.letter == '"' || next.letter == '\\') return unknown;
  }
  return signature_of(source, size);
}

}  // namespace hoststream::detail
