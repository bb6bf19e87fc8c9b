// Streams the primes below 10^8 as they are found. Nobody needs to know how many there will be.
#include <cstdint>
#include <cstdio>
#include <hoststream/channel.hpp>
#include <hoststream/writer.cuh>

HOSTSTREAM_HOST_DEVICE bool is_prime(unsigned n) {
  if (n < 4) return n > 1;
  if (n % 2 == 0 || n % 3 == 0) return false;
  for (unsigned divisor = 5; divisor * divisor <= n; divisor += 6) {
    if (n % divisor == 0 || n % (divisor + 2) == 0) return false;
  }
  return true;
}

__global__ void find_primes(hoststream::Writer<unsigned> out, unsigned limit) {
  const unsigned n = blockIdx.x * blockDim.x + threadIdx.x;
  if (n < limit && is_prime(n)) out.push(n);
}

int main() try {
  constexpr unsigned limit = 100'000'000;
  std::uintmax_t count = 0;
  std::uintmax_t sum = 0;

  hoststream::Channel<unsigned> primes;  // 23 MB of primes pass through a ring of 4 MiB.
  primes.subscribe([&](unsigned prime) {
    sum += prime;
    if (++count % 1'000'000 == 0) std::printf("%ju so far, the latest %u\n", count, prime);
  });
  find_primes<<<(limit + 255) / 256, 256>>>(primes.writer(), limit);
  primes.finish(0);

  std::printf("%ju primes below %u, with the sum %ju\n", count, limit, sum);
  return count == 5'761'455 && sum == 279'209'790'387'276 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
