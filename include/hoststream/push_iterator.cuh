// An output iterator that pushes, for the algorithms of CUB and Thrust.
#pragma once

#include <hoststream/writer.cuh>

#ifdef __CUDACC__
#include <thrust/iterator/iterator_categories.h>
#else
#include <iterator>
#endif

namespace hoststream {

/// Pushes each value that is assigned through it. Records arrive in the order of their pushes, and
/// not of their positions, which only count for the difference between two iterators.
template <class T>
class PushIterator {
 public:
  /// What the iterator gives when it is dereferenced.
  class Place {
   public:
    HOSTSTREAM_INLINE explicit Place(Writer<T> out) : out_(out) {}

    // NOLINTNEXTLINE(misc-unconventional-assign-operator): output iterators assign through a const
    HOSTSTREAM_INLINE const Place& operator=(const T& record) const {
      push(out_, record);
      return *this;
    }

   private:
    // An algorithm assigns in dozens of unrolled places, which share this one copy of the push.
    [[gnu::noinline]] HOSTSTREAM_HOST_DEVICE static void push(Writer<T> out, T record) {
      out.push(record);
    }

    Writer<T> out_;
  };

#ifdef __CUDACC__
  using iterator_category = thrust::random_access_device_iterator_tag;
#else
  using iterator_category = std::output_iterator_tag;
#endif
  using value_type = T;
  using difference_type = long long;
  using pointer = void;
  using reference = Place;

  PushIterator() = default;
  HOSTSTREAM_INLINE explicit PushIterator(Writer<T> out) : out_(out) {}

  HOSTSTREAM_INLINE Place operator*() const { return Place(out_); }
  HOSTSTREAM_INLINE Place operator[](difference_type /*distance*/) const { return **this; }

  HOSTSTREAM_INLINE PushIterator& operator+=(difference_type distance) {
    position_ += distance;
    return *this;
  }
  HOSTSTREAM_INLINE PushIterator& operator-=(difference_type distance) {
    return *this += -distance;
  }
  HOSTSTREAM_INLINE PushIterator& operator++() { return *this += 1; }
  HOSTSTREAM_INLINE PushIterator& operator--() { return *this -= 1; }
  HOSTSTREAM_INLINE PushIterator operator++(int) { return ++*this - 1; }
  HOSTSTREAM_INLINE PushIterator operator--(int) { return --*this + 1; }

  HOSTSTREAM_INLINE friend PushIterator operator+(PushIterator it, difference_type distance) {
    return it += distance;
  }
  HOSTSTREAM_INLINE friend PushIterator operator+(difference_type distance, PushIterator it) {
    return it += distance;
  }
  HOSTSTREAM_INLINE friend PushIterator operator-(PushIterator it, difference_type distance) {
    return it -= distance;
  }
  HOSTSTREAM_INLINE friend difference_type operator-(PushIterator a, PushIterator b) {
    return a.position_ - b.position_;
  }
  HOSTSTREAM_INLINE friend bool operator==(PushIterator a, PushIterator b) { return a - b == 0; }
  HOSTSTREAM_INLINE friend bool operator!=(PushIterator a, PushIterator b) { return a - b != 0; }
  HOSTSTREAM_INLINE friend bool operator<(PushIterator a, PushIterator b) { return a - b < 0; }

 private:
  Writer<T> out_;
  difference_type position_ = 0;
};

/// Returns an output iterator that pushes each value that is assigned through it.
template <class T>
HOSTSTREAM_INLINE PushIterator<T> push_iterator(Writer<T> out) {
  return PushIterator<T>(out);
}

}  // namespace hoststream
