#include "threads/scanner.hpp"

#include <algorithm>

namespace hoststream::detail {

Scanner::Seat::Seat(Scanner& scanner, Doorbell& bell) : scanner_(scanner), bell_(bell) {
  const std::scoped_lock lock(scanner.mutex_);
  index_ = scanner.watches_.size();  // NOLINT(*-prefer-member-initializer): it needs the lock
  scanner.watches_.push_back({this});
}

Scanner::Seat::~Seat() {
  const std::scoped_lock lock(scanner_.mutex_);
  (scanner_.watches_[index_] = scanner_.watches_.back()).seat->index_ = index_;
  scanner_.watches_.pop_back();
}

void Scanner::Seat::park(std::uint32_t seen, const Awaited& words) noexcept {
  std::unique_lock lock(scanner_.mutex_);
  scanner_.watches_[index_] = {this, true, words};
  if (scanner_.scanning_ == nullptr) scanner_.scanning_ = this;
  for (seen_ = seen; bell_.rings() == seen_; lock.lock()) {
    const Seconds nap = scanner_.scanning_ == this ? scanner_.scan() : forever;
    seen = seen_;
    lock.unlock();
    bell_.sleep(seen, nap);
  }
  scanner_.watches_[index_].parked = false;
  if (scanner_.scanning_ == this) scanner_.hand_over();
}

Seconds Scanner::scan() {
  int parked = 0;
  for (Watch& watch : watches_) {
    if (!watch.parked) continue;
    ++parked;
    if (std::ranges::none_of(watch.words, &WatchedWord::changed)) continue;
    watch.parked = false;
    watch.seat->bell_.ring();
  }
  // Waking another thread takes time, which a shorter nap makes up for. With many words, the nap
  // grows with the scan, so that the share of a core stays the same.
  constexpr Seconds nap_a_word = std::chrono::nanoseconds(800);
  return parked == 1 ? short_nap : std::max(short_nap / 2, parked * nap_a_word);
}

void Scanner::hand_over() {
  const auto next = std::find_if(watches_.rbegin(), watches_.rend(),
                                 [](const Watch& watch) { return watch.parked; });
  scanning_ = next == watches_.rend() ? nullptr : next->seat;
  if (scanning_ == nullptr) return;
  ++scanning_->seen_;  // So this ring alone does not end its `park`.
  scanning_->bell_.ring();
}

}  // namespace hoststream::detail
