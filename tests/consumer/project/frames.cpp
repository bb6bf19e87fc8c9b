#include <cstdio>
#include <hoststream/frames.hpp>
#include <stdexcept>
#include <vector>

// Sizes are checked before CUDA is asked for anything, so the refusal needs no GPU.
int main() try {
  std::vector<float> small(5);
  std::vector<float> large(6);
  hoststream::frames::copy(small, hoststream::frames::View(large.data(), {3, 2}), nullptr);
  return 1;
} catch (const std::exception& error) {
  std::puts(error.what());
}
