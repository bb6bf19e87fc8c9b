// Every way in which the protocol touches shared words or waits. The model check swaps this file.
//
// On the GPU these are PTX's own scoped operations. <cuda/atomic> would give generic ones, and
// doubles the time to compile a small kernel.
#pragma once

#include <hoststream/detail/wire/shared.hpp>

namespace hoststream::detail {

#ifdef __CUDA_ARCH__

// Naming the state space halves the code: a generic atomic tests its address, and waits for that.
#define HOSTSTREAM_PTX_SCOPES(INSTRUCTION, order)                      \
  if constexpr (S == Scope::block) {                                   \
    const auto at = static_cast<u32>(__cvta_generic_to_shared(&word)); \
    INSTRUCTION(order ".cta.shared", "32", "r");                       \
  } else if constexpr (S == Scope::device) {                           \
    const u64 at = __cvta_generic_to_global(&word);                    \
    INSTRUCTION(order ".gpu.global", "64", "l");                       \
  } else {                                                             \
    const u64 at = __cvta_generic_to_global(&word);                    \
    INSTRUCTION(order ".sys.global", "64", "l");                       \
  }
/// Expands to `INSTRUCTION(qualifiers, bits, register class)` for the template arguments S and O.
#define HOSTSTREAM_ATOMIC(INSTRUCTION)             \
  if constexpr (O == Order::relaxed) {             \
    HOSTSTREAM_PTX_SCOPES(INSTRUCTION, ".relaxed") \
  } else if constexpr (O == Order::acquire) {      \
    HOSTSTREAM_PTX_SCOPES(INSTRUCTION, ".acquire") \
  } else if constexpr (O == Order::release) {      \
    HOSTSTREAM_PTX_SCOPES(INSTRUCTION, ".release") \
  } else {                                         \
    HOSTSTREAM_PTX_SCOPES(INSTRUCTION, ".acq_rel") \
  }
#define HOSTSTREAM_LD(how, bits, r) \
  asm volatile("ld" how ".b" bits " %0, [%1];" : "=" r(old) : r(at) : "memory")
#define HOSTSTREAM_ST(how, bits, r) \
  asm volatile("st" how ".b" bits " [%0], %1;" : : r(at), r(value) : "memory")
#define HOSTSTREAM_ATOM(operation, r) \
  asm volatile("atom" operation " %0, [%1], %2;" : "=" r(old) : r(at), r(value) : "memory")
#define HOSTSTREAM_EXCH(how, bits, r) HOSTSTREAM_ATOM(how ".exch.b" bits, r)
#define HOSTSTREAM_ADD(how, bits, r) HOSTSTREAM_ATOM(how ".add.u" bits, r)
#define HOSTSTREAM_OR(how, bits, r) HOSTSTREAM_ATOM(how ".or.b" bits, r)
#define HOSTSTREAM_CAS(how, bits, r)                         \
  asm volatile("atom" how ".cas.b" bits " %0, [%1], %2, %3;" \
               : "=" r(old)                                  \
               : r(at), r(expected), r(value)                \
               : "memory")

#else

template <Order O>
inline constexpr int host_order = O == Order::relaxed   ? __ATOMIC_RELAXED
                                  : O == Order::acquire ? __ATOMIC_ACQUIRE
                                  : O == Order::release ? __ATOMIC_RELEASE
                                                        : __ATOMIC_ACQ_REL;

#define HOSTSTREAM_ATOMIC(INSTRUCTION) INSTRUCTION;
#define HOSTSTREAM_LD old = __atomic_load_n(&word, host_order<O>)
#define HOSTSTREAM_ST __atomic_store_n(&word, value, host_order<O>)
#define HOSTSTREAM_EXCH old = __atomic_exchange_n(&word, value, host_order<O>)
#define HOSTSTREAM_ADD old = __atomic_fetch_add(&word, value, host_order<O>)
#define HOSTSTREAM_OR old = __atomic_fetch_or(&word, value, host_order<O>)
#define HOSTSTREAM_CAS \
  __atomic_compare_exchange_n(&word, &old, value, false, host_order<O>, __ATOMIC_RELAXED)

/// Yields or sleeps. Defined in the runtime.
void pause_host_thread(u32 nanoseconds) noexcept;

#endif

template <Scope S, Order O = Order::relaxed, class T>
HOSTSTREAM_INLINE T load(const T& word) {
  T old;
  HOSTSTREAM_ATOMIC(HOSTSTREAM_LD)
  return old;
}

template <Scope S, Order O = Order::relaxed, class T>
HOSTSTREAM_INLINE void store(T& word, T value) {
  if constexpr (S == Scope::block) {  // Racecheck takes any store to shared memory for a plain one.
    [[maybe_unused]] T old;
    HOSTSTREAM_ATOMIC(HOSTSTREAM_EXCH)
  } else {
    HOSTSTREAM_ATOMIC(HOSTSTREAM_ST)
  }
}

template <Scope S, Order O = Order::relaxed, class T>
HOSTSTREAM_INLINE T fetch_add(T& word, T value) {
  T old;
  HOSTSTREAM_ATOMIC(HOSTSTREAM_ADD)
  return old;
}

template <Scope S, Order O = Order::relaxed, class T>
HOSTSTREAM_INLINE T fetch_or(T& word, T value) {
  T old;
  HOSTSTREAM_ATOMIC(HOSTSTREAM_OR)
  return old;
}

template <Scope S, Order O = Order::relaxed, class T>
HOSTSTREAM_INLINE T compare_exchange(T& word, T expected, T value) {
  T old = expected;
  HOSTSTREAM_ATOMIC(HOSTSTREAM_CAS)
  return old;
}

/// Loads a word of device memory that the L1 cache may have, however old that copy is.
HOSTSTREAM_INLINE u64 load_cached(const u64& word) {
#ifdef __CUDA_ARCH__
  u64 value;
  asm volatile("ld.relaxed.cta.global.b64 %0, [%1];"
               : "=l"(value)
               : "l"(__cvta_generic_to_global(&word))
               : "memory");
  return value;
#else
  return load<Scope::device, Order::acquire>(word);
#endif
}

/// Stores two neighbouring words of host memory, which start at a multiple of 16 bytes. They cross
/// the link together, but only each word by itself is atomic.
HOSTSTREAM_INLINE void store_pair(u64* words, WordPair pair) {
#ifdef __CUDA_ARCH__
  asm volatile("st.relaxed.sys.global.v2.b64 [%0], {%1, %2};"
               :
               : "l"(__cvta_generic_to_global(words)), "l"(pair.first), "l"(pair.second)
               : "memory");
#else
  // A host thread's releases cost next to nothing, and order it before the memory's next use.
  store<Scope::system, Order::release>(words[0], pair.first);
  store<Scope::system, Order::release>(words[1], pair.second);
#endif
}

/// Acquires two such words, each by itself, in one read of the link.
HOSTSTREAM_INLINE WordPair acquire_pair(const u64* words) {
#ifdef __CUDA_ARCH__
  WordPair pair;
  asm volatile("ld.acquire.sys.global.v2.b64 {%0, %1}, [%2];"
               : "=l"(pair.first), "=l"(pair.second)
               : "l"(__cvta_generic_to_global(words))
               : "memory");
  return pair;
#else
  return {load<Scope::system, Order::acquire>(words[0]),
          load<Scope::system, Order::acquire>(words[1])};
#endif
}

/// Lets other threads run while this one waits for about `nanoseconds`.
HOSTSTREAM_INLINE void pause(u32 nanoseconds) {
#ifdef __CUDA_ARCH__
  __nanosleep(nanoseconds);
#else
  pause_host_thread(nanoseconds);
#endif
}

}  // namespace hoststream::detail

#undef HOSTSTREAM_ATOMIC
#undef HOSTSTREAM_PTX_SCOPES
#undef HOSTSTREAM_LD
#undef HOSTSTREAM_ST
#undef HOSTSTREAM_ATOM
#undef HOSTSTREAM_EXCH
#undef HOSTSTREAM_ADD
#undef HOSTSTREAM_OR
#undef HOSTSTREAM_CAS
