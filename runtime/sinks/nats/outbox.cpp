#include "sinks/nats/outbox.hpp"

#include <algorithm>
#include <hoststream/error.hpp>
#include <utility>

#include "system/caller.hpp"
#include "system/exit.hpp"
#include "system/text.hpp"
#include "system/waiting.hpp"

namespace hoststream::detail::nats {
namespace {

/// What a healthy server gets, after a cancel, to take the rest.
constexpr Seconds grace = std::chrono::seconds(1);
/// Longer messages are no faster.
constexpr std::size_t most_parcel_bytes = std::size_t{256} << 10;

}  // namespace

Outbox::Outbox(std::string name, std::size_t record_bytes, std::size_t window_bytes)
    : name_(std::move(name)), record_bytes_(record_bytes), window_bytes_(window_bytes) {}

void Outbox::limit_parcels(std::size_t bytes) {
  const std::size_t wanted = std::min({bytes, most_parcel_bytes, window_bytes_ / 4});
  parcel_bytes_ = std::max<std::size_t>(1, wanted / record_bytes_) * record_bytes_;
}

std::string Outbox::account(const std::string& cause) const {
  return message("cannot publish to ", name_, ": ", cause, ". ", stored(),
                 " records were acknowledged, and ", held_bytes_ / record_bytes_,
                 " more were not.");
}

template <class Condition>
void Outbox::await(Lock& lock, const WeakChannel& caller, Condition condition) {
  TimeLimit after_cancel(grace);
  while (!failure_ && !condition()) {
    // The end of the process abandons a channel sooner than the sender gives up.
    if (!caller.cancelled() || process_is_ending()) after_cancel.renew();
    if (!after_cancel.lasts()) {  // The sink goes on, for other channels.
      cancelled_ = !is_shared_;
      throw Error(account("the channel was cancelled while the server did not answer"));
    }
    for_writers_.wait_for(lock, std::chrono::milliseconds(10));
    lock.unlock();
    Caller::allow_interrupt();
    lock.lock();
  }
  if (!failure_) return;
  failure_heard_ = true;
  std::rethrow_exception(failure_);
}

void Outbox::recycle(std::vector<char> bytes) {
  if (bytes.capacity() < parcel_bytes_ || spare_.size() * parcel_bytes_ >= window_bytes_) return;
  bytes.clear();
  spare_.push_back(std::move(bytes));
}

Parcel& Outbox::open_parcel(int partition) {
  Lane& lane = lanes_[partition];
  if (lane.open != nullptr) return *lane.open;
  std::vector<char> bytes;
  if (!spare_.empty()) {
    bytes = std::move(spare_.back());
    spare_.pop_back();
  }
  bytes.reserve(parcel_bytes_);
  waiting_.push_back({begun_, partition, lane.sequence, std::move(bytes)});
  ++begun_;
  return *(lane.open = &waiting_.back());
}

void Outbox::put(const char* records, std::size_t count, int partition, const WeakChannel& caller) {
  std::size_t left = count * record_bytes_;
  do {
    Lock lock(mutex_);
    await(lock, caller, [&] { return left == 0 || held_bytes_ + record_bytes_ <= window_bytes_; });
    if (left == 0) return;
    cancelled_ = false;
    is_shared_ = is_shared_ || caller.gone() || channels_.size() > 1;
    std::vector<char>& bytes = open_parcel(partition).bytes;
    const std::size_t room = (window_bytes_ - held_bytes_) / record_bytes_ * record_bytes_;
    const std::size_t piece = std::min({left, room, parcel_bytes_ - bytes.size()});
    bytes.insert(bytes.end(), records, records + piece);
    records += piece;
    left -= piece;
    held_bytes_ += piece;
    lanes_[partition].sequence += piece / record_bytes_;
    if (bytes.size() == parcel_bytes_) {
      lanes_[partition].open = nullptr;
      ++full_;
    }
    for_sender_.notify_one();
  } while (left != 0);
}

void Outbox::flush(const WeakChannel& caller) {
  Lock lock(mutex_);
  await(lock, caller, [&, goal = begun_] { return settled_ >= goal; });
}

void Outbox::report_to(const WeakChannel& channel) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(channels_, [](const WeakChannel& old) { return old.gone(); });
  channels_.push_back(channel);
}

void Outbox::wind_down() noexcept {
  Lock lock(mutex_);
  for_writers_.wait(lock, [&] { return failure_ || cancelled_ || settled_ == begun_; });
  if (failure_ && !std::exchange(failure_heard_, true)) say(text_of(failure_));
}

void Outbox::dismiss() noexcept {
  const std::scoped_lock lock(mutex_);
  dismissed_ = true;
  for_sender_.notify_one();
}

std::optional<Parcel> Outbox::take(bool eager) {
  const std::scoped_lock lock(mutex_);
  if (waiting_.empty() || (!eager && full_ == 0)) return std::nullopt;
  Parcel*& open = lanes_[waiting_.front().partition].open;
  if (open == &waiting_.front()) {
    open = nullptr;
  } else {
    --full_;
  }
  std::optional<Parcel> parcel = std::move(waiting_.front());
  waiting_.pop_front();
  // The window counts only records, so a few of them must not hold on to a whole buffer.
  if (std::vector<char>& bytes = parcel->bytes; bytes.size() < parcel_bytes_ / 2) {
    recycle(std::exchange(bytes, std::vector(bytes)));
  }
  return parcel;
}

void Outbox::await_parcel() {
  Lock lock(mutex_);
  for_sender_.wait(lock, [&] { return dismissed_ || !waiting_.empty(); });
}

void Outbox::nap(Seconds time) {
  Lock lock(mutex_);
  for_sender_.wait_for(lock, time, [&] { return dismissed(); });
}

void Outbox::settle(Parcel parcel) {
  const std::scoped_lock lock(mutex_);
  if (failure_) return;  // The count in its message stands.
  held_bytes_ -= parcel.bytes.size();
  stored_ += parcel.bytes.size() / record_bytes_;
  ++settled_;
  recycle(std::move(parcel.bytes));
  for_writers_.notify_all();
}

void Outbox::fail(const std::string& cause) {
  Lock lock(mutex_);
  if (failure_) return;
  failure_ = std::make_exception_ptr(Error(account(cause)));
  dismissed_ = true;
  for_writers_.notify_all();
  for_sender_.notify_one();
  const std::vector<WeakChannel> channels = std::move(channels_);
  lock.unlock();
  for (const WeakChannel& channel : channels) channel.fail(failure_);
}

}  // namespace hoststream::detail::nats
