// Turns an element's bits into a float or a double that holds its value.
#pragma once

#include <hoststream/detail/device/platform.hpp>
#include <hoststream/summary.hpp>

namespace hoststream::detail::tap {

/// The value whose bits are the lowest of `bits`.
template <class T>
HOSTSTREAM_INLINE T from_bits(u64 bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// A decoder has an element's `bytes`, and is called with a word whose lowest bits are the element.

template <class Stored, class Real>
struct BuiltIn {
  static constexpr u32 bytes = sizeof(Stored);
  HOSTSTREAM_INLINE Real operator()(u64 bits) const {
    return static_cast<Real>(from_bits<Stored>(bits));
  }
};

struct Boolean {
  static constexpr u32 bytes = 1;
  HOSTSTREAM_INLINE float operator()(u64 bits) const { return (bits & 0xff) != 0 ? 1 : 0; }
};

struct BFloat16 {
  static constexpr u32 bytes = 2;
  HOSTSTREAM_INLINE float operator()(u64 bits) const { return from_bits<float>(bits << 16); }
};

/// A sign, an exponent and a mantissa. No step has a subnormal float, which a host thread may have
/// been told to take for zero.
template <u32 Bytes>
struct NarrowFloat {
  static constexpr u32 bytes = Bytes;
  static constexpr u32 sign = 1U << (8 * Bytes - 1);

  HOSTSTREAM_INLINE float operator()(u64 word) const {
#ifdef __CUDA_ARCH__
    if constexpr (Bytes == 2) {
      float converted;
      asm("cvt.f32.f16 %0, %1;" : "=f"(converted) : "h"(static_cast<unsigned short>(word)));
      return converted;
    } else
#endif
    {
      const u32 bits = static_cast<u32>(word) % (2 * sign);
      const u32 magnitude = bits % sign;
      const u32 normal = (magnitude << (23 - mantissa_bits)) + ((127 - bias) << 23);
      float value = from_bits<float>(normal);
      if (magnitude >> mantissa_bits == 0) value = 2 * value - from_bits<float>((128 - bias) << 23);
      if (magnitude > largest || bits == other_nan)
        value = from_bits<float>(magnitude == infinity ? 0x7f800000 : 0x7fc00000);
      return bits >= sign ? -value : value;
    }
  }

  u32 mantissa_bits;
  u32 bias;
  u32 largest;          ///< The bits of the largest finite value.
  u32 infinity = ~0U;   ///< The bits of infinity, if there is one.
  u32 other_nan = ~0U;  ///< A format without a negative zero has its NaN there.
};

/// Only an exponent, as in the scales of block formats.
struct PowerOfTwo {
  static constexpr u32 bytes = 1;
  HOSTSTREAM_INLINE double operator()(u64 word) const {
    const u64 exponent = word & 0xff;
    return from_bits<double>(exponent == 0xff ? ~u64{0} : (exponent + 1023 - 127) << 52);
  }
};

HOSTSTREAM_INLINE NarrowFloat<1> float8_format(ElementType type) {
  switch (type) {
    case ElementType::float8_e3m4:
      return {4, 3, 0x6f, 0x70};
    case ElementType::float8_e4m3:
      return {3, 7, 0x77, 0x78};
    case ElementType::float8_e4m3b11fnuz:
      return {3, 11, 0x7f, ~0U, 0x80};
    case ElementType::float8_e4m3fn:
      return {3, 7, 0x7e};
    case ElementType::float8_e4m3fnuz:
      return {3, 8, 0x7f, ~0U, 0x80};
    case ElementType::float8_e5m2:
      return {2, 15, 0x7b, 0x7c};
    default:
      return {2, 16, 0x7f, ~0U, 0x80};
  }
}

/// Returns what `use(decoder)` does.
template <class Use>
HOSTSTREAM_INLINE auto with_decoder(ElementType type, Use use) {
  switch (type) {
    case ElementType::int8:
      return use(BuiltIn<std::int8_t, float>{});
    case ElementType::int16:
      return use(BuiltIn<std::int16_t, float>{});
    case ElementType::int32:
      return use(BuiltIn<std::int32_t, double>{});
    case ElementType::int64:
      return use(BuiltIn<std::int64_t, double>{});
    case ElementType::uint8:
      return use(BuiltIn<std::uint8_t, float>{});
    case ElementType::uint16:
      return use(BuiltIn<std::uint16_t, float>{});
    case ElementType::uint32:
      return use(BuiltIn<std::uint32_t, double>{});
    case ElementType::uint64:
      return use(BuiltIn<std::uint64_t, double>{});
    case ElementType::float64:
      return use(BuiltIn<double, double>{});
    case ElementType::float32:
      return use(BuiltIn<float, float>{});
    case ElementType::float16:
      return use(NarrowFloat<2>{10, 15, 0x7bff, 0x7c00});
    case ElementType::bfloat16:
      return use(BFloat16{});
    case ElementType::float8_e8m0fnu:
      return use(PowerOfTwo{});
    case ElementType::boolean:
      return use(Boolean{});
    default:
      return use(float8_format(type));
  }
}

}  // namespace hoststream::detail::tap
