#include <cmath>
#include <hoststream/channel.hpp>
#include <hoststream/device.hpp>
#include <stdexcept>

#include "support/setup.hpp"
#include "system/process.hpp"

using namespace hoststream;

namespace {

std::string refusal(const Options& options) {
  return thrown<std::invalid_argument>([&] { return Channel<double>(under_test(options)); });
}

}  // namespace

TEST_SUITE_BEGIN("options");

TEST_CASE("a bad option is refused with its name, its value and the allowed range") {
  CHECK(refusal({.partitions = 0}) == "hoststream: partitions is 0; allowed: 1 to 64");
  CHECK(refusal({.partitions = -3}) == "hoststream: partitions is -3; allowed: 1 to 64");
  CHECK(refusal({.partitions = 65}) == "hoststream: partitions is 65; allowed: 1 to 64");
  CHECK_SAYS(refusal({.capacity_bytes = 7}), "capacity_bytes is 7; allowed: 8 (one record) to");
  CHECK_SAYS(refusal({.capacity_bytes = SIZE_MAX}), "is 18446744073709551615; allowed: 8");
  CHECK_SAYS(refusal({.capacity_bytes = 64, .batch_bytes = 65}), "batch_bytes is 65; allowed: 0");
  CHECK_SAYS(refusal({.linger = -1ms}), "linger is -0.001 s; allowed: 0 to 3600 s");
  CHECK_SAYS(refusal({.stall_timeout = 0s}), "stall_timeout is 0 s; allowed: 0.001 s or more");
  CHECK_SAYS(refusal({.stall_timeout = Seconds(NAN)}), "stall_timeout is nan");
  CHECK_SAYS(refusal({.consumer_cpus = {0, 9999}}), "consumer_cpus is 9999; allowed: 0 to");
  CHECK_SAYS(refusal({.device = -1}), "device is -1; allowed: 0");
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): that is the test
  CHECK_SAYS(refusal({.overflow = static_cast<Overflow>(7)}), "is 7; allowed: block or drop");
  if (on_cuda()) CHECK_SAYS(refusal({.device = 99}), "device is 99; allowed: 0 to");
}

TEST_CASE("a partition that does not exist is refused") {
  Channel<double> channel(under_test({.partitions = 2}));
  CHECK_SAYS(thrown<std::invalid_argument>([&] { return channel.writer(2); }), "allowed: 0 to 1");
  CHECK_THROWS_AS(std::ignore = channel.writer(-1), std::invalid_argument);
}

TEST_CASE("without a GPU, a CUDA channel says why and does not fall back" *
          doctest::test_suite("cpu-only")) {
  if (!in_own_process({"CUDA_VISIBLE_DEVICES="})) return;
  const std::string said = thrown<Error>([] { return Channel<int>(); });
  CHECK_SAYS(said, "the CPU backend");
  CHECK(thrown<Error>([] { return describe_device(); }) == said);
}

TEST_CASE("finish does not wait for a receiver for ever, even if stalls are never reported" *
          doctest::test_suite("cpu-only")) {
  Channel<int> channel(under_test({.stall_timeout = forever}));
  channel.writer().push(1);
  CHECK_THROWS_AS(channel.finish(), std::logic_error);
}

TEST_CASE("the system's CPU lists are read") {
  CHECK(detail::parse_cpu_list("0-2,8,10-11") == std::vector{0, 1, 2, 8, 10, 11});
  CHECK(detail::parse_cpu_list("5") == std::vector{5});
  CHECK(detail::parse_cpu_list("").empty());
}

TEST_SUITE_END();
