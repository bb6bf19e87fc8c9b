// Pushes from a Thrust lambda: a filter with no output buffer to size. Needs --extended-lambda.
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <hoststream/channel.hpp>
#include <hoststream/writer.cuh>
#include <vector>

HOSTSTREAM_HOST_DEVICE bool has_palindromic_square(std::uint64_t n) {
  std::uint64_t reversed = 0;
  for (std::uint64_t rest = n * n; rest != 0; rest /= 10) reversed = reversed * 10 + rest % 10;
  return reversed == n * n;
}

int main() try {
  constexpr unsigned limit = 1'000'000;
  std::vector<unsigned> found;

  hoststream::Channel<unsigned> roots;
  roots.subscribe([&](unsigned root) { found.push_back(root); });
  thrust::for_each_n(thrust::device, thrust::counting_iterator<unsigned>(0), limit,
                     [out = roots.writer()] __device__(unsigned n) {
                       if (has_palindromic_square(n)) out.push(n);
                     });
  roots.finish(0);

  std::vector<unsigned> expected;
  for (unsigned n = 0; n < limit; ++n) {
    if (has_palindromic_square(n)) expected.push_back(n);
  }
  std::sort(found.begin(), found.end());
  std::printf("%zu palindromic squares; the CPU finds %s\n", found.size(),
              found == expected ? "the same" : "others");
  return found == expected ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
