#include <array>
#include <cstdio>
#include <hoststream/nats.hpp>
#include <hoststream/npy.hpp>

struct Hit {
  int id;
  float score;
};
HOSTSTREAM_FIELDS(Hit, id, score);

// The address has no subject, so nothing is connected to.
int main(int /*argc*/, char** argv) try {
  const auto file = hoststream::npy_sink<Hit>(std::string(argv[0]) + ".npy");
  file.write(std::array{Hit{1, 0.5F}});
  std::printf("stored %d\n", static_cast<int>(file.stored()));
  (void)hoststream::nats_sink<Hit>("nats://");
  return 1;
} catch (const std::exception& error) {
  std::puts(error.what());
}
