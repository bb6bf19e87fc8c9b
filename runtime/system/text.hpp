// Pieces of error messages.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <exception>
#include <hoststream/seconds.hpp>
#include <sstream>
#include <string>

namespace hoststream::detail {

template <class... Parts>
std::string message(const Parts&... parts) {
  std::ostringstream out;
  out << "hoststream: ";
  (out << ... << parts);
  return out.str();
}

/// The text of an exception of any type.
inline std::string text_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is no std::exception";
  }
}

inline std::string size_text(std::size_t bytes) {
  std::string text = std::to_string(bytes) + " bytes";
  if (bytes >= 1 << 20) text += " (" + std::to_string(bytes >> 20) + " MiB)";
  return text;
}

inline std::string time_text(Seconds time) {
  std::ostringstream out;
  out.precision(time.count() < 999 ? 3 : 9);
  out << time.count() << " s";
  return out.str();
}

/// An environment variable's value, or an empty string.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set any
  return value != nullptr ? value : "";
}

}  // namespace hoststream::detail
