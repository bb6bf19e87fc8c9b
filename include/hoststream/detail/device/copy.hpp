// Moves records into and out of a ring so that the link sees whole lines.
#pragma once

#include <hoststream/detail/device/lanes.hpp>
#include <hoststream/detail/device/platform.hpp>
#include <hoststream/detail/wire/layout.hpp>
#include <hoststream/message.hpp>

namespace hoststream::detail {

/// What one instruction stores.
template <u32 Bytes>
struct alignas(Bytes) Unit {
  u32 parts[Bytes / 4];
};
template <>
struct Unit<2> {
  unsigned short parts[1];
};
template <>
struct Unit<1> {
  Byte parts[1];
};

/// The largest power of two, up to `most`, that divides `bytes`.
HOSTSTREAM_INLINE constexpr u32 grain(u32 bytes, u32 most) {
  return smaller(bytes & (0 - bytes), most);
}

template <class T>
using UnitOf = Unit<grain(sizeof(T), 16)>;
template <class T>
inline constexpr u32 units_in = sizeof(T) / grain(sizeof(T), 16);

/// A record of up to 16 registers is handled with constant indices, so it can stay in registers. A
/// larger one is indexed in loops, which puts it in local memory. That keeps a kernel that only
/// pushes within the 64 registers with which a block of 1,024 threads can be launched.
template <class T>
inline constexpr bool in_registers = sizeof(T) / grain(alignof(T), 4) <= 16;

/// Calls `visit(i)` for `Count` of a record's units.
template <class T, u32 Count, class Visit>
HOSTSTREAM_INLINE void for_units(Visit visit) {
  if constexpr (in_registers<T>) {
    HOSTSTREAM_UNROLL
    for (u32 i = 0; i < Count; ++i) visit(i);
  } else {
    HOSTSTREAM_NO_UNROLL
    for (u32 i = 0; i < Count; ++i) visit(i);
  }
}

/// A record's address for `memcpy`, with which nvcc would otherwise forget its alignment.
template <class T>
HOSTSTREAM_INLINE Byte* bytes_of(const T& record) {
  return static_cast<Byte*>(__builtin_assume_aligned(&record, alignof(T)));
}

template <class T>
HOSTSTREAM_INLINE UnitOf<T> unit_of(const T& record, u32 index) {
  const Byte* const bytes = bytes_of(record);
  UnitOf<T> unit;
  memcpy(&unit, bytes + index * sizeof unit, sizeof unit);
  return unit;
}

template <class T>
HOSTSTREAM_INLINE Byte* slot(const Ring& ring, u32 position) {
  return in_global_memory(ring.data) + ring.offset(position) * sizeof(T);
}

/// Stores one record at an address that is aligned for its units.
template <class T>
HOSTSTREAM_INLINE void store_record(Byte* to, const T& record) {
  if constexpr (on_gpu) {
    auto* units = reinterpret_cast<UnitOf<T>*>(to);
    for_units<T, units_in<T>>([&](u32 i) { units[i] = unit_of(record, i); });
  } else {
    memcpy(to, static_cast<const void*>(&record), sizeof(T));
  }
}

/// Stores units `base` to `base + Width` of each lane's record. Shuffles hand them round, so that
/// neighbouring lanes store neighbouring units; it needs no shared memory.
template <u32 Width, class T>
HOSTSTREAM_INLINE void store_columns(const Ring& ring, u32 start, const Lanes& lanes,
                                     const T& record, u32 base) {
  HOSTSTREAM_NO_UNROLL
  for (u32 done = 0; done < lanes.size() * Width; done += lanes.size()) {
    const u32 row = (done + lanes.rank()) / Width;
    const u32 wanted = (done + lanes.rank()) % Width;
    const u32 owner = lanes.lane_of(row);
    UnitOf<T> unit{};
    for_units<T, Width>([&](u32 column) {
      const UnitOf<T> mine = unit_of(record, base + column);
      HOSTSTREAM_UNROLL
      for (u32 part = 0; part < (sizeof unit + 3) / 4; ++part) {
        const u32 value = lanes.from_lane(mine.parts[part], owner);
        if (column == wanted) unit.parts[part] = value;
      }
    });
    reinterpret_cast<UnitOf<T>*>(slot<T>(ring, start + row))[base + wanted] = unit;
  }
}

/// Stores the lanes' records from position `start` on. All of `lanes` must call it.
template <class T>
HOSTSTREAM_INLINE void store_from_lanes(const Ring& ring, u32 start, const Pushers& lanes,
                                        const T& record) {
  if (!on_gpu || units_in<T> == 1 || lanes.size() == 1) {
    store_record(slot<T>(ring, start + lanes.rank()), record);
  } else if constexpr (on_gpu && units_in<T> != 1) {
    // A line of each record at a time bounds the shuffles.
    constexpr u32 width = smaller(units_in<T>, smaller<u32>(line_bytes / sizeof(UnitOf<T>), 32));
    constexpr u32 whole = units_in<T> / width * width;
    HOSTSTREAM_NO_UNROLL
    for (u32 base = 0; base < whole; base += width) {
      store_columns<width>(ring, start, lanes.group(), record, base);
    }
    if constexpr (whole < units_in<T>) {
      store_columns<units_in<T> - whole>(ring, start, lanes.group(), record, whole);
    }
  }
}

template <class U, class L>
HOSTSTREAM_INLINE void copy_units(const L& lanes, Byte* to, const Byte* from, u32 bytes) {
  HOSTSTREAM_NO_UNROLL
  for (u32 i = lanes.rank(); i < bytes / sizeof(U); i += lanes.size()) {
    reinterpret_cast<U*>(to)[i] = reinterpret_cast<const U*>(from)[i];
  }
}

/// Stores `count` records that lie side by side in memory, from position `start` on. All of `lanes`
/// must call it.
template <class T, class L>
HOSTSTREAM_INLINE void store_from_memory(const Ring& ring, u32 start, const L& lanes,
                                         const Byte* from, u32 count) {
  HOSTSTREAM_NO_UNROLL
  while (count != 0) {  // Twice, if the claim crosses the ring's end.
    const u32 piece = smaller(count, ring.capacity - ring.offset(start));
    const u32 bytes = piece * sizeof(T);
    Byte* to = slot<T>(ring, start);
    if (!bulk_copy(lanes.leads(), to, from, bytes)) {
      if ((reinterpret_cast<u64>(to) | reinterpret_cast<u64>(from) | bytes) % 16 == 0) {
        copy_units<Unit<16>>(lanes, to, from, bytes);
      } else {
        copy_units<UnitOf<T>>(lanes, to, from, bytes);
      }
    }
    start += piece;
    from += bytes;
    count -= piece;
  }
}

/// Stores a message as whole units, whatever its own alignment. All of `lanes` must call it.
template <class L>
HOSTSTREAM_INLINE void store_message(const Ring& ring, u32 start, const L& lanes, Message message) {
  using U = MessageUnit;
  U* to = reinterpret_cast<U*>(slot<U>(ring, start));
  const u32 size = message.size();
  const bool aligned = reinterpret_cast<u64>(message.data()) % sizeof(U) == 0;
  if (lanes.leads()) to[0] = U{{size}};
  HOSTSTREAM_NO_UNROLL
  for (u32 at = lanes.rank() * sizeof(U); at < size; at += lanes.size() * sizeof(U)) {
    const auto* from = reinterpret_cast<const Byte*>(message.data() + at);
    U unit{};
    if constexpr (!on_gpu) {
      memcpy(&unit, from, smaller<u32>(size - at, sizeof unit));
    } else if (aligned && size - at >= sizeof unit) {
      unit = *reinterpret_cast<const U*>(from);
    } else {
      HOSTSTREAM_UNROLL
      for (u32 i = 0; i < sizeof unit; ++i) {
        if (at + i < size) unit.parts[i / 4] |= u32{from[i]} << i % 4 * 8;
      }
    }
    to[1 + at / sizeof unit] = unit;
  }
}

/// Copies out of host memory. A load takes a microsecond, so each lane keeps several in flight.
template <class U, class L>
HOSTSTREAM_INLINE void load_units(const L& lanes, Byte* into, const Byte* from, u32 bytes) {
  constexpr u32 in_flight = 4;
  const u32 count = bytes / sizeof(U);
  HOSTSTREAM_NO_UNROLL
  for (u32 first = lanes.rank(); first < count; first += in_flight * lanes.size()) {
    U units[in_flight];
    HOSTSTREAM_UNROLL
    for (u32 k = 0, i = first; k < in_flight; ++k, i += lanes.size()) {
      if (i < count) units[k] = reinterpret_cast<const U*>(from)[i];
    }
    HOSTSTREAM_UNROLL
    for (u32 k = 0, i = first; k < in_flight; ++k, i += lanes.size()) {
      if (i < count)
        memcpy(__builtin_assume_aligned(into + i * sizeof(U), sizeof(U)), &units[k], sizeof(U));
    }
  }
}

/// Copies `count` records out of a feed's ring. All of `lanes` must call it.
template <class T, class L>
HOSTSTREAM_INLINE void load_records(const L& lanes, T* into, const Byte* from, u32 count) {
  auto* to = reinterpret_cast<Byte*>(into);
  const u32 bytes = count * sizeof(T);
  const u64 misaligned = reinterpret_cast<u64>(to) | reinterpret_cast<u64>(from) | bytes;
  if constexpr (!on_gpu) {
    if (lanes.leads()) memcpy(to, from, bytes);
  } else if (misaligned % 16 == 0) {
    load_units<Unit<16>>(lanes, to, from, bytes);
  } else if (alignof(T) < 4 && misaligned % 4 == 0) {
    load_units<Unit<4>>(lanes, to, from, bytes);
  } else {
    load_units<Unit<grain(alignof(T), 16)>>(lanes, to, from, bytes);
  }
}

/// The same for one thread's record, which can then stay in registers.
template <class T>
HOSTSTREAM_INLINE void load_record(T& record, const Byte* from) {
  if constexpr (on_gpu && units_in<T> <= 16) {
    UnitOf<T> units[units_in<T>];
    HOSTSTREAM_UNROLL
    for (u32 i = 0; i < units_in<T>; ++i) units[i] = reinterpret_cast<const UnitOf<T>*>(from)[i];
    memcpy(bytes_of(record), units, sizeof units);
  } else {
    load_records(OneLane{}, &record, from, 1);
  }
}

}  // namespace hoststream::detail
