// Every way in which the protocol touches shared words or waits. The model check swaps this file.
#pragma once

#include <hoststream/detail/basics.hpp>

#ifdef __CUDACC__
#include <cuda/atomic>
#endif
#ifndef __CUDACC_RTC__
#include <atomic>
#include <chrono>
#include <thread>
#endif

namespace hoststream::detail {

/// A word that several threads access, always through the functions below.
template <class T>
using Shared = T;

#ifdef __CUDA_ARCH__
namespace standard = ::cuda::std;
template <Scope S, class T>
using Ref = ::cuda::atomic_ref<T, S == Scope::block    ? ::cuda::thread_scope_block
                                  : S == Scope::device ? ::cuda::thread_scope_device
                                                       : ::cuda::thread_scope_system>;
#else
namespace standard = ::std;
template <Scope, class T>
using Ref = ::std::atomic_ref<T>;
#endif

template <Order O>
inline constexpr auto order = O == Order::relaxed   ? standard::memory_order_relaxed
                              : O == Order::acquire ? standard::memory_order_acquire
                              : O == Order::release ? standard::memory_order_release
                                                    : standard::memory_order_acq_rel;

template <Scope S, Order O = Order::relaxed, class T>
HOSTSTREAM_INLINE T load(T& word) {
  return Ref<S, T>(word).load(order<O>);
}

template <Scope S, Order O = Order::relaxed, class T>
HOSTSTREAM_INLINE void store(T& word, T value) {
  Ref<S, T>(word).store(value, order<O>);
}

template <Scope S, Order O = Order::relaxed, class T>
HOSTSTREAM_INLINE T fetch_add(T& word, T value) {
  return Ref<S, T>(word).fetch_add(value, order<O>);
}

template <Scope S, Order O = Order::relaxed, class T>
HOSTSTREAM_INLINE T fetch_or(T& word, T value) {
  return Ref<S, T>(word).fetch_or(value, order<O>);
}

template <Scope S, Order O = Order::relaxed, class T>
HOSTSTREAM_INLINE bool replace(T& word, T expected, T desired) {
  return Ref<S, T>(word).compare_exchange_strong(expected, desired, order<O>,
                                                 order<Order::relaxed>);
}

/// Lets other threads run while this one waits for about `nanoseconds`.
HOSTSTREAM_INLINE void pause([[maybe_unused]] u32 nanoseconds) {
#ifdef __CUDA_ARCH__
  __nanosleep(nanoseconds);
#else
  if (nanoseconds < 2000) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::chrono::nanoseconds(nanoseconds));
  }
#endif
}

}  // namespace hoststream::detail
