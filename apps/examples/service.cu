// Answers each number on standard input with its Collatz step count, from a resident kernel.
// A signal or the end of input leaves 2 s for the answers, and 1 s more for the kernel to leave.
#include <cooperative_groups.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <climits>
#include <csignal>
#include <cstdio>
#include <hoststream/channel.hpp>
#include <hoststream/feed.hpp>
#include <hoststream/resident.hpp>
#include <set>
#include <span>
#include <string>
#include <system_error>
#include <vector>

using namespace std::chrono_literals;
using std::to_string;
using Clock = std::chrono::steady_clock;

constexpr unsigned block_threads = 256;
constexpr unsigned longest_line = 80;

struct Answer {
  unsigned number, steps;
};

__global__ void serve(hoststream::Reader<unsigned> in, hoststream::Writer<Answer> out) {
  __shared__ unsigned numbers[block_threads], steps[block_threads];
  while (const auto got =
             in.read(cooperative_groups::this_thread_block(), numbers, block_threads)) {
    const unsigned me = threadIdx.x;
    unsigned long long n = me < got.count ? numbers[me] : 1;  // No 32-bit start overflows this.
    for (steps[me] = 0; n != 1; ++steps[me]) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
    __syncthreads();  // One thread pushes them all, since pushes side by side have no order.
    for (unsigned i = 0; me == 0 && i < got.count; ++i) out.push({numbers[i], steps[i]});
  }
}

int checked(ssize_t result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return static_cast<int>(result);
}

/// Waits for those descriptors that are wanted just now.
struct Epoll {
  void want(int fd, unsigned events, bool on) {
    epoll_event event{events, {.fd = fd}};
    files.erase(fd);
    if (epoll_ctl(epoll, on ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, fd, &event) == 0 || !on) return;
    if (errno == EPERM) files.insert(fd);  // epoll refuses regular files, which are always ready.
    if (errno != EPERM && errno != EEXIST) checked(-1, "epoll_ctl");
  }
  std::set<int> wait(int milliseconds) {
    epoll_event events[4];
    std::set<int> ready = files;
    const int count = epoll_wait(epoll, events, 4, ready.empty() ? milliseconds : 0);
    for (int i = 0; i < count; ++i) ready.insert(int{events[i].data.fd});
    return ready;
  }
  int epoll = checked(epoll_create1(0), "epoll_create1");
  std::set<int> files;
};

/// Turns standard input into numbers, and reports the lines that are none.
struct Input {
  std::span<const unsigned> read_some() {
    char bytes[4096];
    const int size = checked(read(STDIN_FILENO, bytes, sizeof bytes), "standard input");
    numbers.clear();
    for (int i = 0; i < size; ++i) {
      if (bytes[i] == '\n') {
        end_line();
      } else if (line.size() <= longest_line) {
        line += bytes[i];
      }
    }
    ended = size == 0;
    if (ended && !line.empty()) end_line();
    return numbers;
  }
  void end_line() {
    const auto first = line.find_first_not_of(" \t\r"), end = line.find_last_not_of(" \t\r") + 1;
    unsigned n = 0;  // Stays 0, which has no answer, if the number is out of range.
    const bool whole = end > 0 && std::from_chars(&line[first], &line[end], n).ptr == &line[end];
    ++lines;
    if (whole && n != 0 && line.size() <= longest_line) {
      numbers.push_back(n);
      ++accepted;
    } else {
      std::fprintf(stderr, "line %zu: not a number from 1 to %u\n", lines, UINT_MAX);
    }
    line.clear();
  }
  std::string line;
  std::vector<unsigned> numbers;
  std::size_t lines = 0, accepted = 0;
  bool ended = false;
};

int main() try {
  sigset_t mask{};
  for (const int number : {SIGINT, SIGTERM}) sigaddset(&mask, number);
  pthread_sigmask(SIG_BLOCK, &mask, nullptr);  // Before CUDA starts threads, which inherit it.
  const int signals = checked(signalfd(-1, &mask, 0), "signalfd");

  const auto report = [](const hoststream::Stall& stall) {
    if (stall.cause == hoststream::StallCause::no_consumer) return;  // Our output is slow.
    std::fprintf(stderr, "%s\n", stall.message.c_str());
  };
  // Small rings leave little to answer at shutdown.
  hoststream::Channel<Answer> answers({.capacity_bytes = 32768, .on_stall = report});
  hoststream::Feed<unsigned> numbers(answers, {.capacity_bytes = 16384});
  // The kernel runs in slices, so other CUDA calls would not hang, nor would a display's watchdog
  // fire. The channel ends when the feed has been closed and read.
  const hoststream::Resident service(answers, [&](cudaStream_t stream) {
    serve<<<1, block_threads, 0, stream>>>(numbers.reader(), answers.writer());
  });

  Epoll epoll;
  Input input;
  std::span<const unsigned> unsent;
  std::string output;
  std::size_t printed = 0;
  Clock::time_point deadline;
  for (bool reading = true, ended = false; !ended && (reading || Clock::now() < deadline);) {
    // Back-pressure: each stage takes more only once it has passed on what it had.
    epoll.want(signals, EPOLLIN, reading);
    epoll.want(STDIN_FILENO, EPOLLIN, reading && unsent.empty());
    epoll.want(answers.fd(), EPOLLIN, output.empty());
    epoll.want(STDOUT_FILENO, EPOLLOUT, !output.empty());
    const auto ready = epoll.wait(reading ? -1 : 10);
    if (ready.contains(STDIN_FILENO)) unsent = input.read_some();
    if (reading) deadline = Clock::now() + 2s;
    if (input.ended || ready.contains(signals)) reading = false;
    if (ready.contains(answers.fd())) {
      const auto lease = answers.receive(0s);
      for (auto [n, steps] : lease) output += to_string(n) + ' ' + to_string(steps) + '\n';
      ended = lease.ended();
    }
    if (ready.contains(STDOUT_FILENO)) {  // A ready pipe takes PIPE_BUF bytes without blocking.
      const auto size = output.rfind('\n', PIPE_BUF - 1) + 1;
      const int sent = checked(write(STDOUT_FILENO, output.data(), size), "standard output");
      printed += std::count(output.begin(), output.begin() + sent, '\n');
      output.erase(0, sent);
    }
    // A feed has no descriptor, but a full one has answers coming, and they wake the loop.
    if (!unsent.empty()) unsent = unsent.subspan(numbers.try_write(unsent).count);
    if (!reading && unsent.empty()) numbers.close();
  }

  const std::size_t left = input.accepted - printed;
  std::fprintf(stderr, "%zu lines, %zu answered, %zu unanswered\n", input.lines, printed, left);
  if (left != 0) answers.cancel();  // Otherwise the end would wait for them to be received.
  if (!numbers.finish_for(1s)) throw std::runtime_error("the kernel has not left");
  return printed == input.lines ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
