#include "system/caller.hpp"

namespace hoststream::detail {
namespace {

thread_local Caller* current = nullptr;

}  // namespace

Caller::Caller(bool interruptible) noexcept
    : outer_(std::exchange(current, this)), interruptible_(interruptible) {}

Caller::~Caller() { current = outer_; }

bool Caller::can_interrupt() noexcept { return current != nullptr && current->interruptible_; }

void Caller::announce_wait() noexcept {
  if (current != nullptr) current->before_wait();
}

void Caller::allow_interrupt() {
  if (can_interrupt()) {
    auto& since_check = current->since_check_;
    if (!since_check) {
      since_check.emplace();
    } else if (since_check->elapsed() >= interval) {
      // The check may run any code of the user's, whose waits are not this caller's.
      Caller* const caller = std::exchange(current, nullptr);
      caller->check();
      since_check.emplace();
      current = caller;
    }
  }
  announce_wait();
}

}  // namespace hoststream::detail
