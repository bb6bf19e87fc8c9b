#include "common/process.hpp"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <iostream>
#include <system_error>

namespace app {
namespace {

std::atomic<int> signal_received{0};

void catch_signals() {
#ifdef __SANITIZE_THREAD__
  // GCC 12's ThreadSanitizer loses a signal that comes during a thread's first blocking call.
  poll(nullptr, 0, 0);
#endif
  struct sigaction action{};
  action.sa_handler = [](int signal) { signal_received = signal; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace

int run_main(const char* program, const std::function<bool()>& body) {
  catch_signals();
  try {
    if (!body()) return 1;
    return interrupted() ? 128 + signal_received : 0;
  } catch (const OutputClosed&) {
    return 0;
  } catch (const std::invalid_argument& error) {
    std::cerr << program << ": " << reason(error) << "\nTry '" << program << " --help'.\n";
    return 2;
  } catch (const std::exception& error) {
    std::cerr << program << ": " << reason(error) << '\n';
    return 1;
  }
}

bool interrupted() { return signal_received != 0; }

void write_stdout(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDOUT_FILENO, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EPIPE) {
      throw OutputClosed();
    } else if (errno == EAGAIN) {
      pollfd out{STDOUT_FILENO, POLLOUT, 0};
      poll(&out, 1, -1);
    } else if (errno != EINTR) {
      throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
    }
  }
}

bool stdout_closed() {
  pollfd out{STDOUT_FILENO, 0, 0};
  return poll(&out, 1, 0) == 1 && (out.revents & POLLERR) != 0;
}

std::string reason(const std::exception& error) {
  constexpr std::string_view prefix = "hoststream: ";
  std::string text = error.what();
  if (text.starts_with(prefix)) text.erase(0, prefix.size());
  // A misplaced address is quoted like any other word.
  const std::size_t scheme = text.find("://");
  const std::size_t at = text.rfind('@');
  if (at != text.npos && scheme < at) text.replace(scheme + 3, at - scheme - 3, "***");
  return text;
}

}  // namespace app
