// What HOSTSTREAM_FIELDS expands to: a record's type as a tree of fields, in NumPy's terms.
#pragma once

#include <array>
#include <bit>
#include <complex>
#include <cstddef>
#include <string>
#include <type_traits>
#include <vector>

struct __half;  // NOLINT(bugprone-reserved-identifier): CUDA's

// `macro(Type, name)` for each name, with commas between. A macro cannot call itself, so each step
// leaves the next one for a later scan, and HOSTSTREAM_SCAN_256 supplies the scans.
#define HOSTSTREAM_EACH(...) HOSTSTREAM_SCAN_256(HOSTSTREAM_STEP(__VA_ARGS__))
#define HOSTSTREAM_STEP(macro, Type, name, ...) \
  macro(Type, name) __VA_OPT__(, HOSTSTREAM_NEXT HOSTSTREAM_LATER(macro, Type, __VA_ARGS__))
#define HOSTSTREAM_NEXT() HOSTSTREAM_STEP
#define HOSTSTREAM_LATER ()
#define HOSTSTREAM_SCAN_256(...) \
  HOSTSTREAM_SCAN_64(HOSTSTREAM_SCAN_64(HOSTSTREAM_SCAN_64(HOSTSTREAM_SCAN_64(__VA_ARGS__))))
#define HOSTSTREAM_SCAN_64(...) \
  HOSTSTREAM_SCAN_16(HOSTSTREAM_SCAN_16(HOSTSTREAM_SCAN_16(HOSTSTREAM_SCAN_16(__VA_ARGS__))))
#define HOSTSTREAM_SCAN_16(...) \
  HOSTSTREAM_SCAN_4(HOSTSTREAM_SCAN_4(HOSTSTREAM_SCAN_4(HOSTSTREAM_SCAN_4(__VA_ARGS__))))
#define HOSTSTREAM_SCAN_4(...) \
  HOSTSTREAM_SCAN_1(HOSTSTREAM_SCAN_1(HOSTSTREAM_SCAN_1(HOSTSTREAM_SCAN_1(__VA_ARGS__))))
#define HOSTSTREAM_SCAN_1(...) __VA_ARGS__
#define HOSTSTREAM_BINDING(Type, name) hoststream_member_##name
#define HOSTSTREAM_MEMBER(Type, name) \
  ::hoststream::detail::field_of<decltype(Type::name)>(#name, offsetof(Type, name))

namespace hoststream::detail {

struct Field;
using Fields = std::vector<Field>;

struct Field {
  std::string name;
  std::size_t offset = 0;
  std::size_t bytes = 0;             ///< Of the whole array, if it is one.
  std::vector<std::size_t> shape{};  ///< Empty unless it is an array.
  std::string scalar{};              ///< Such as "<f4"; empty for a struct, which has ...
  Fields members{};                  ///< ... these instead.
};

/// Leads argument-dependent lookup to T's own list, and never to that of a base class.
template <class T>
struct Of {};

/// What an array holds, and how many.
template <class T>
struct Elements {};
template <class T, std::size_t N>
struct Elements<T[N]> : std::integral_constant<std::size_t, N> {
  using Type = std::remove_cv_t<T>;
};
template <class T, std::size_t N>
struct Elements<std::array<T, N>> : Elements<T[N]> {};

/// NumPy's letter for a kind of scalar, or 0.
template <class T>
constexpr char scalar_kind() {
  if constexpr (std::is_enum_v<T>) {
    return std::is_signed_v<std::underlying_type_t<T>> ? 'i' : 'u';
  } else if constexpr (requires { typename Elements<T>::Type; }) {
    return std::is_same_v<typename Elements<T>::Type, char> ? 'S' : 0;
  } else {
    if (std::is_same_v<T, bool>) return 'b';
    if (std::is_same_v<T, char>) return 'S';
    if (std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>) {
      return 'c';
    }
    if (sizeof(T) > 8) return 0;
    if (std::is_floating_point_v<T> || std::is_same_v<T, __half>) return 'f';
    if (std::is_integral_v<T>) return std::is_signed_v<T> ? 'i' : 'u';
    return 0;
  }
}

template <class Member>
Field field_of(const char* name = "", std::size_t offset = 0) {
  static_assert(std::endian::native == std::endian::little);
  using T = std::remove_cv_t<Member>;
  Field field{name, offset};
  if constexpr (constexpr char kind = scalar_kind<T>(); kind != 0) {
    field.scalar = {kind == 'S' || sizeof(T) == 1 ? '|' : '<', kind};
    field.scalar += std::to_string(sizeof(T));
  } else if constexpr (requires { typename Elements<T>::Type; }) {
    field = field_of<typename Elements<T>::Type>(name, offset);
    field.shape.insert(field.shape.begin(), Elements<T>::value);
  } else if constexpr (requires { hoststream_fields(Of<T>{}); }) {
    field.members = hoststream_fields(Of<T>{});
  } else {
    static_assert(sizeof(T) == 0,
                  "a sink cannot describe this type. List a struct's members with "
                  "HOSTSTREAM_FIELDS, in its namespace; store anything else as an integer");
  }
  field.bytes = sizeof(T);
  return field;
}

}  // namespace hoststream::detail
