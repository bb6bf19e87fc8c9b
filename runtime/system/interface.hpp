#pragma once

namespace hoststream::detail {

/// A base for types that can be neither copied nor moved.
struct Immovable {
  Immovable() = default;
  Immovable(const Immovable&) = delete;
  Immovable& operator=(const Immovable&) = delete;
};

/// A base for types with virtual functions.
struct Interface : Immovable {
  virtual ~Interface() = default;
};

}  // namespace hoststream::detail
