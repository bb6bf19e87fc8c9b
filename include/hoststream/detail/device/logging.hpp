// What HOSTSTREAM_PRINTF and HOSTSTREAM_CHECK do: they build one message on the stack, and push it.
#pragma once

#include <hoststream/detail/device/log_arguments.hpp>
#include <hoststream/detail/device/log_push.hpp>
#include <hoststream/detail/wire/log_format.hpp>

namespace hoststream::detail {

/// If more lanes of a warp than this fail a check together, one sends an entry for all of them.
inline constexpr u32 most_lanes_that_report = 4;

/// Copies a string of at most `most` bytes and adds a 0. Returns the length of the copy.
HOSTSTREAM_INLINE u32 copy_text(char* to, const char* from, u32 most) {
  u32 size = 0;
  HOSTSTREAM_NO_UNROLL
  for (; size < most && from[size] != 0; ++size) to[size] = from[size];
  to[size] = 0;
  return size;
}

/// Appends the text of each %s at `to`, and returns the new end. It reads no more than printf
/// would: nothing for a %p, and no byte beyond a precision.
HOSTSTREAM_INLINE char* append_strings(char* to, const char* format, u32 size,
                                       LogArgument* arguments, u32 count) {
  u32 used = 0;
  HOSTSTREAM_NO_UNROLL
  for (u32 at = 0; at != size;) {
    const Conversion next(format, size, at);
    at = next.end;
    if (next.begin == size || next.letter == '%') continue;
    used += (next.width == Conversion::starred ? 1 : 0) +
            (next.precision == Conversion::starred ? 1 : 0);
    if (used >= count) break;
    LogArgument& argument = arguments[used++];
    if (next.letter != 's' || argument.kind != ArgumentKind::chars || argument.bits == 0) continue;
    // A precision that is absent or negative becomes a large one.
    const auto precision = static_cast<u32>(count > 1 && next.precision == Conversion::starred
                                                ? arguments[used - 2].bits
                                                : next.precision);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it was a pointer
    const auto* const from = reinterpret_cast<const char*>(argument.bits);
    const u32 copied = copy_text(to, from, smaller(precision, longest_log_text));
    const bool cut = copied < precision && from[copied] != 0;
    argument.kind = cut ? ArgumentKind::cut_text : ArgumentKind::text;
    to += copied + 1;
  }
  return to;
}

HOSTSTREAM_INLINE void note_sender(LogHeader& header) {
  header.time = steady_clock();
#ifdef __CUDA_ARCH__
  // Volatile reads take no registers in the loop around the call.
  asm volatile("mov.u32 %0, %%ctaid.x; mov.u32 %1, %%ctaid.y; mov.u32 %2, %%ctaid.z;"
               : "=r"(header.block[0]), "=r"(header.block[1]), "=r"(header.block[2]));
  asm volatile("mov.u32 %0, %%tid.x; mov.u32 %1, %%tid.y; mov.u32 %2, %%tid.z;"
               : "=r"(header.thread[0]), "=r"(header.thread[1]), "=r"(header.thread[2]));
#else
  header.thread[0] = host_thread_index();
#endif
}

/// Completes a message that has its header and arguments, and returns its size. `place` is the file
/// and the condition, each with a 0 at its end.
template <bool HasStrings, u32 Count, u32 PlaceBytes>
HOSTSTREAM_INLINE u32 complete_entry(Byte* message, const char* place, const char* format,
                                     u32 longest_format) {
  auto& header = *reinterpret_cast<LogHeader*>(message);
  note_sender(header);
  char* const text = reinterpret_cast<char*>(message);
  constexpr u32 place_at = sizeof header + Count * sizeof(LogArgument);
  constexpr u32 format_at = place_at + PlaceBytes;
  HOSTSTREAM_NO_UNROLL
  for (u32 i = 0; i < PlaceBytes; ++i) text[place_at + i] = place[i];
  const u32 size = copy_text(text + format_at, format, format != nullptr ? longest_format : 0);
  header.format_is_cut = format != nullptr && format[size] != 0 ? 1 : 0;
  const u32 end = format_at + size + 1;
  if constexpr (!HasStrings) return end;
  auto* const arguments = reinterpret_cast<LogArgument*>(message + sizeof header);
  return static_cast<u32>(append_strings(text + end, text + format_at, size, arguments, Count) -
                          text);
}

template <class Format>
inline constexpr u32 longest_format = longest_log_text;
template <Message::Size N>
inline constexpr u32 longest_format<char[N]> = N - 1;

template <class... Arguments>
HOSTSTREAM_INLINE constexpr Misfit misfit_with(Signature signature) {
  const ArgumentKind kinds[] = {kind_of<Arguments>..., ArgumentKind::narrow};
  return signature.misfit(kinds, sizeof...(Arguments));
}

template <Misfit Found>
HOSTSTREAM_INLINE void refuse_misfit() {
  static_assert(Found != Misfit::too_few_arguments, "hoststream: the format needs more arguments");
  static_assert(Found != Misfit::too_many_arguments,
                "hoststream: the format has no conversion for the last argument");
  static_assert(Found != Misfit::wrong_type,
                "hoststream: an argument has the wrong type for its conversion");
  static_assert(Found != Misfit::writes_memory, "hoststream: %n is not allowed");
  static_assert(Found != Misfit::unknown_conversion,
                "hoststream: the format has an unknown conversion. Write %% for a percent sign.");
  static_assert(Found != Misfit::too_wide, "hoststream: a width or precision is above 4096");
}

/// One use of a macro. The last three parameters are the Signature of its format.
template <u32 PlaceBytes, u64 Wants, u32 Count, Misfit Flaw>
struct LogCall {
  /// Sends a failed check that has no format.
  HOSTSTREAM_INLINE bool operator()() const { return (*this)(""); }

  /// Sends the entry. It returns false, which is the value of a failed check.
  template <class Format, class... Arguments>
  HOSTSTREAM_INLINE bool operator()(const Format& format, Arguments... arguments) const {
    refuse_misfit<misfit_with<Arguments...>({Wants, Count, Flaw})>();
    constexpr u32 count = sizeof...(Arguments);
    static_assert(count <= most_log_arguments, "hoststream: a format takes up to 32 arguments");
    constexpr u32 strings = (0 + ... + (kind_of<Arguments> == ArgumentKind::chars ? 1 : 0));
    constexpr u32 most_bytes = sizeof(LogHeader) + count * sizeof(LogArgument) + PlaceBytes +
                               longest_format<Format> + 1 + strings * (longest_log_text + 1);
    static_assert(most_bytes <= Message::max_size, "hoststream: the format is too long");

    // This number only tells calls and logs apart.
    const Lanes lanes =
        Lanes::sharing(reinterpret_cast<u64>(place) + (handle << 24) + (u64{line} << 44));
    if (handle == 0) return false;  // Any earlier, nvcc would test this along with each condition.
    const bool one_for_all = is_check && lanes.size() > most_lanes_that_report;
    if (!one_for_all || lanes.leads()) {
      EntryFrame<most_bytes> frame;
      Byte* const message = frame.message;
      const u32 failures = one_for_all ? lanes.size() : is_check ? 1 : 0;
      *reinterpret_cast<LogHeader*>(message) = {0, line, failures, {}, {}, count, 0};
      [[maybe_unused]] auto* next = reinterpret_cast<LogArgument*>(message + sizeof(LogHeader));
      ((*next++ = log_argument(arguments)), ...);
      const u32 size = complete_entry<strings != 0, count, PlaceBytes>(message, place, format,
                                                                       longest_format<Format>);
      push_entry(handle, lanes, frame, size);
    }
    lanes.sync();  // No lane goes on to a fault before the others' entries have left.
    return false;
  }

  u64 handle;
  const char* place;
  u32 line;
  bool is_check;
};

}  // namespace hoststream::detail

/// Gives a LogCall. `place` and `source` are string literals.
#define HOSTSTREAM_LOG_CALL(logger, place, source, is_check)                               \
  (::hoststream::detail::LogCall<sizeof(place),                                            \
                                 ::hoststream::detail::signature_in_source(source).wanted, \
                                 ::hoststream::detail::signature_in_source(source).count,  \
                                 ::hoststream::detail::signature_in_source(source).flaw>{  \
      ::hoststream::Logger(logger).handle(), place, __LINE__, is_check})
