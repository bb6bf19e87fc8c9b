#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

namespace hoststream {

/// What `Tap::summarize` reports of one array. The last four figures are over its finite values,
/// and are NaN if it has none.
struct Summary {
  std::uint64_t count;  ///< All elements, finite or not.
  std::uint64_t nans;
  std::uint64_t infinities;
  double min;
  double max;
  double mean;
  double rms;  ///< The root of the mean of the squares.
};

/// The types that `Tap::summarize` can read. Those of 8-bit floats are named as in ml_dtypes.
enum class ElementType : std::uint8_t {
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float64,
  float32,
  float16,
  bfloat16,
  float8_e3m4,
  float8_e4m3,
  float8_e4m3b11fnuz,
  float8_e4m3fn,
  float8_e4m3fnuz,
  float8_e5m2,
  float8_e5m2fnuz,
  float8_e8m0fnu,
  boolean
};

/// An array for `Tap::summarize`, whose elements lie side by side.
struct Elements {
  /// Takes elements of any type, such as `__half`, which is `ElementType::float16`.
  Elements(const void* first, std::size_t elements, ElementType element_type) noexcept
      : data(first), count(elements), type(element_type) {}

  /// Takes elements of a built-in type.
  template <class T>
    requires(std::is_integral_v<T> && sizeof(T) <= 8) || std::is_same_v<T, float> ||
            std::is_same_v<T, double>
  Elements(const T* first, std::size_t elements) noexcept
      : Elements(first, elements, type_of<T>()) {}

  const void* data;
  std::size_t count;
  ElementType type;

 private:
  template <class T>
  static constexpr ElementType type_of() {
    if (std::is_same_v<T, bool>) return ElementType::boolean;
    if (std::is_same_v<T, float>) return ElementType::float32;
    if (std::is_same_v<T, double>) return ElementType::float64;
    const auto narrowest = std::is_signed_v<T> ? ElementType::int8 : ElementType::uint8;
    return static_cast<ElementType>(static_cast<int>(narrowest) + __builtin_ctz(sizeof(T)));
  }
};

}  // namespace hoststream
