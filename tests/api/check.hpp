// All that the C++ parts need besides hoststream.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <type_traits>
#include <vector>

#define CHECK(...) api::check(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define CHECK_THROWS(Exception, ...) CHECK(api::throws<Exception>([&] { (void)(__VA_ARGS__); }))
#define HAS_TYPE(expression, ...) static_assert(std::is_same_v<decltype(expression), __VA_ARGS__>)

namespace api {

/// It does not unwind, since destructors may wait for a thread or a kernel.
inline void check(bool holds, const char* expression, const char* file, int line) {
  if (holds) return;
  std::fprintf(stderr, "%s:%d: this no longer holds: %s\n", file, line, expression);
  std::_Exit(1);
}

template <class Exception, class Call>
bool throws(Call call) {
  try {
    call();
  } catch (const Exception&) {
    return true;
  }
  return false;
}

struct Part {
  const char* name;
  std::vector<void (*)()> cases;
  bool needs_gpu = false;
};

inline std::vector<Part>& parts() {
  static std::vector<Part> all;
  return all;
}

inline bool add(const Part& part) {
  parts().push_back(part);
  return true;
}

}  // namespace api
