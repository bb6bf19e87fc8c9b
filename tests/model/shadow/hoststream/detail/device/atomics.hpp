// Stands in for the real atomics.hpp, so that the protocol's own source runs under Relacy.
// Orders are kept. Scopes are not: the C++ memory model has only one.
#pragma once

#include <hoststream/detail/wire/shared.hpp>

namespace hoststream::detail {

template <Order O>
inline constexpr rl::memory_order model_order = O == Order::relaxed   ? rl::mo_relaxed
                                                : O == Order::acquire ? rl::mo_acquire
                                                : O == Order::release ? rl::mo_release
                                                                      : rl::mo_acq_rel;

/// As a default argument, makes a failure's history name the protocol's lines and not this file's.
inline rl::debug_info caller(const char* function = __builtin_FUNCTION(),
                             const char* file = __builtin_FILE(), u32 line = __builtin_LINE()) {
  return {function, file, line};
}

/// Relacy draws a thread afresh for each step, so by itself it hardly ever leaves one a lap behind.
inline void sometimes_stall() {
  if (rl::rand(32) != 0) return;
  for (u32 turns = rl::rand(64); turns != 0; --turns) rl::ctx().sched();
}

template <Scope S, Order O = Order::relaxed, class T>
T load(const Shared<T>& word, rl::debug_info at = caller()) {
  sometimes_stall();
  return word.load(model_order<O>, at);
}

template <Scope S, Order O = Order::relaxed, class T>
void store(Shared<T>& word, T value, rl::debug_info at = caller()) {
  sometimes_stall();
  word.store(value, model_order<O>, at);
}

template <Scope S, Order O = Order::relaxed, class T>
T fetch_add(Shared<T>& word, T value, rl::debug_info at = caller()) {
  sometimes_stall();
  return word.fetch_add(value, model_order<O>, at);
}

template <Scope S, Order O = Order::relaxed, class T>
T fetch_or(Shared<T>& word, T value, rl::debug_info at = caller()) {
  sometimes_stall();
  return word.fetch_or(value, model_order<O>, at);
}

template <Scope S, Order O = Order::relaxed, class T>
T compare_exchange(Shared<T>& word, T expected, T value, rl::debug_info at = caller()) {
  sometimes_stall();
  word.compare_exchange_strong(expected, value, model_order<O>, at, rl::mo_relaxed, at);
  return expected;
}

inline u64 load_cached(const Shared<u64>& word, rl::debug_info at = caller()) {
  return load<Scope::device>(word, at);
}

/// The two words of a pair go separately, in either order.
inline void store_pair(Shared<u64>* words, WordPair pair, rl::debug_info at = caller()) {
  const u32 first = rl::rand(2);
  for (const u32 i : {first, 1 - first}) {
    store<Scope::system>(words[i], i == 0 ? pair.first : pair.second, at);
  }
}

inline WordPair acquire_pair(const Shared<u64>* words, rl::debug_info at = caller()) {
  WordPair pair{};
  const u32 first = rl::rand(2);
  for (const u32 i : {first, 1 - first}) {
    (i == 0 ? pair.first : pair.second) = load<Scope::system, Order::acquire>(words[i], at);
  }
  return pair;
}

inline void pause(u32 /*nanoseconds*/, rl::debug_info at = caller()) { rl::yield(1, at); }

}  // namespace hoststream::detail
