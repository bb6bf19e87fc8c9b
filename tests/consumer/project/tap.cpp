#include <cstdio>
#include <hoststream/tap.hpp>

int main() try {
  hoststream::Tap tap({.backend = hoststream::Backend::cpu, .capacity_bytes = 4096});
  tap.subscribe(
      [](const hoststream::Buffer& buffer) { std::printf("%zu bytes\n", buffer.bytes().size()); });
  tap.send(nullptr, "abc", 3);
  tap.finish();
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
