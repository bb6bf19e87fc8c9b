// Usage: hoststream_tests [--backend=cpu|cuda] [--mode=zerocopy|batch] [--light]
//                         [--hang-after=SECONDS] [doctest's flags]
// Exits with 77, which CTest reports as skipped, if the CUDA backend has no GPU.
#define DOCTEST_CONFIG_IMPLEMENT
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <hoststream/device.hpp>
#include <hoststream/error.hpp>
#include <iostream>

#include "support/setup.hpp"

namespace {

constexpr int skipped = 77;
hoststream::Backend backend = hoststream::Backend::cpu;
hoststream::Mode mode = hoststream::Mode::zerocopy;
bool is_child = false;
bool light = false;
int seconds_for_a_test = 120;
const char* current_test = "";

void report_hang(int /*signal*/) {
  for (const char* text : {"\nHUNG: ", current_test, "\n"}) {
    if (write(STDOUT_FILENO, text, std::strlen(text)) < 0) break;
  }
  _exit(1);
}

/// Ends the process, with the test's name, if a test hangs.
struct Deadline : doctest::IReporter {
  explicit Deadline(const doctest::ContextOptions& /*options*/) {}
  void test_case_start(const doctest::TestCaseData& test) override {
    current_test = test.m_name;
    alarm(is_child ? seconds_for_a_test - 1 : seconds_for_a_test);
  }
  void test_case_end(const doctest::CurrentTestCaseStats& /*stats*/) override { std::cout.flush(); }
  void report_query(const doctest::QueryData& /*query*/) override {}
  void test_run_start() override {}
  void test_run_end(const doctest::TestRunStats& /*stats*/) override {}
  void test_case_reenter(const doctest::TestCaseData& /*test*/) override {}
  void test_case_exception(const doctest::TestCaseException& /*error*/) override {}
  void test_case_skipped(const doctest::TestCaseData& /*test*/) override {}
  void subcase_start(const doctest::SubcaseSignature& /*subcase*/) override {}
  void subcase_end() override {}
  void log_assert(const doctest::AssertData& /*assertion*/) override {}
  void log_message(const doctest::MessageData& /*message*/) override {}
};
REGISTER_LISTENER("deadline", 1, Deadline);

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& s) { return s.data(); });
  return pointers;
}

}  // namespace

hoststream::Options under_test(hoststream::Options options) {
  options.backend = backend;
  options.mode = mode;
  return options;
}

bool light_run() { return light; }

bool in_own_process(const std::vector<std::string>& environment) {
  if (is_child) return true;
  std::string name = current_test;
  std::ranges::replace(name, ',', '?');
  std::vector<std::string> arguments{"hoststream_tests",
                                     "--child",
                                     "--minimal",
                                     "--test-case=" + name,
                                     "--backend=" + std::string(to_string(backend)),
                                     "--mode=" + std::string(to_string(mode)),
                                     "--hang-after=" + std::to_string(seconds_for_a_test)};
  std::vector<std::string> variables = environment;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  pid_t child = 0;
  int status = -1;
  REQUIRE(posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, pointers_to(arguments).data(),
                      pointers_to(variables).data()) == 0);
  waitpid(child, &status, 0);
  CHECK(status == 0);
  return false;
}

int main(int argc, char** argv) {
  for (const std::string& argument : std::vector<std::string>(argv + 1, argv + argc)) {
    if (argument == "--backend=cuda") backend = hoststream::Backend::cuda;
    if (argument == "--mode=batch") mode = hoststream::Mode::batch;
    if (argument == "--light") light = true;
    if (argument == "--child") is_child = true;
    if (argument.starts_with("--hang-after=")) seconds_for_a_test = std::stoi(argument.substr(13));
  }
  doctest::Context context(argc, argv);
  if (backend == hoststream::Backend::cpu) {
    context.addFilter("test-suite-exclude", "gpu*");
  } else {
    context.addFilter("test-suite-exclude", "cpu-only");
    try {
      hoststream::describe_device();
    } catch (const hoststream::Error& error) {
      std::cout << "skipped: " << error.what() << '\n';
      return skipped;
    }
  }
  std::signal(SIGALRM, report_hang);
  const int failed = context.run();
  // A child whose name matched no test has proved nothing.
  return is_child && *current_test == '\0' ? 1 : failed;
}
