#include "sinks/nats/sender.hpp"

#include <algorithm>
#include <cstdio>
#include <random>
#include <utility>

#include "sinks/descr.hpp"
#include "sinks/nats/settings.hpp"
#include "sinks/nats/stream.hpp"
#include "system/text.hpp"

namespace hoststream::detail::nats {
namespace {

using std::chrono::milliseconds;

/// With fewer messages in flight, records leave at once. With more, they gather into full ones.
constexpr std::size_t eager_flights = 16;
constexpr Seconds reply_slice = milliseconds(1);

std::size_t wire_bytes(const Headers& headers) {
  std::size_t bytes = sizeof "NATS/1.0\r\n\r\n";
  for (const auto& [key, value] : headers) bytes += (key + (": " + value) + "\r\n").size();
  return bytes;
}

/// It grows, and is random so that a fleet does not come back all at once.
Seconds pause_after(int setbacks) {
  std::random_device random;
  const Seconds longest = milliseconds(20 << std::min(setbacks, 5));
  return longest * std::uniform_real_distribution(0.5, 1.0)(random);
}

}  // namespace

Sender::Sender(Outbox& outbox, const Address& address, const NatsOptions& options,
               std::string producer, const Field& record)
    : outbox_(outbox),
      subject_(address.subject),
      inbox_prefix_(options.inbox_prefix),
      no_stream_("JetStream is not ready, or no stream takes all of " + subject_ + ".*"),
      producer_(std::move(producer)),
      fields_(descr(record, json_notation)),
      timeout_(options.timeout),
      settings_(client_settings(address, options, producer_, patience())) {
  Connection& connection = connected();
  StreamLimits limits;
  if (options.prepare_stream) {
    limits = prepare_stream(connection, subject_, options.domain, patience());
  }
  domain_ = options.domain.empty() ? limits.domain : options.domain;
  // A retry must arrive while the stream still remembers the first try.
  if (limits.duplicate_window < forever) safe_for_ = limits.duplicate_window / 2;
  timeout_shortened_ = safe_for_ < timeout_;
  if (timeout_shortened_) timeout_ = safe_for_;

  const std::size_t limit = std::min(limits.message_bytes, connection.max_payload());
  const std::size_t header_bytes = wire_bytes(headers(max_partitions - 1, UINT64_MAX, UINT32_MAX));
  if (limit < header_bytes + record.bytes) {
    throw Refusal("a message may have " + size_text(limit) + " there, but one record with its " +
                  "headers takes " + size_text(header_bytes + record.bytes));
  }
  // A message that is larger than the whole stream would never find room.
  outbox.limit_parcels(std::min(limit - header_bytes, limits.total_bytes / 4));

  for (const std::string& warning : limits.warnings) {
    const std::string text = message("publishing to ", address.shown, ": ", warning);
    options.on_warning ? options.on_warning(text)
                       : void(std::fprintf(stderr, "%s\n", text.c_str()));
  }
}

Seconds Sender::patience() const {
  return std::clamp<Seconds>(timeout_ / 4, milliseconds(1000), milliseconds(5000));
}

Headers Sender::headers(int partition, u64 sequence, std::uint32_t revision) const {
  const std::string first = std::to_string(sequence);
  std::string id = producer_ + '.' + std::to_string(partition) + '.' + first;
  if (revision != 0) id += ".r" + std::to_string(revision);
  return {{"Nats-Msg-Id", std::move(id)},
          {"Hoststream-Format", "1"},
          {"Hoststream-Fields", fields_},
          {"Hoststream-Producer", producer_},
          {"Hoststream-Sequence", first}};
}

Connection& Sender::connected() {
  return connection_ ? *connection_
                     : connection_.emplace(settings_.get(), inbox_prefix_, patience());
}

void Sender::disconnect() {
  const bool silent = open_ != 0 && connection_ && connection_->server_silent();
  for (Flight& flight : flights_) flight.tries.abandon(silent);
  connection_.reset();
  deferral_.reset();
  sent_ = open_ = 0;
}

void Sender::run() {
  while (!outbox_.dismissed()) {
    // The timeout runs on a message in flight, so connecting again without one would have no end.
    if (!connection_ && flights_.empty() && !take_parcel()) {
      outbox_.await_parcel();
      continue;
    }
    try {
      use(connected());
    } catch (const Setback& setback) {
      disconnect();
      last_setback_ = setback.what();
      give_up_if_late();
      outbox_.nap(pause_after(setbacks_));
      setbacks_ = std::min(setbacks_ + 1, 100);
    }
  }
}

void Sender::use(Connection& connection) {
  Seconds unanswered{0};  // The oldest message, whatever becomes of the later ones.
  Stopwatch lap;
  while (!outbox_.dismissed()) {
    const bool sent = send_next(connection);
    if (flights_.empty()) {
      outbox_.await_parcel();
      lap.restart();
      continue;
    }
    const u64 oldest = flights_.front().parcel.number;
    const std::size_t open = open_;
    for (auto reply = connection.receive(sent ? Seconds(0) : reply_slice, no_stream_); reply;
         reply = connection.receive(Seconds(0), no_stream_)) {
      note(*reply);
    }
    if (deferral_ && open_ == 0) throw Setback(*deferral_);
    // A long lap may be a slow link, which must count, or a suspension of the process, after which
    // the answer needs a moment to be read. So no single lap uses up the patience.
    unanswered += std::min(lap.elapsed(), patience() / 2);
    lap.restart();
    const bool moved_on = flights_.empty() || flights_.front().parcel.number != oldest;
    if (moved_on) heard_other_domain_ = false;
    if (moved_on || (deferral_ && open_ < open)) unanswered = {};
    if (unanswered > patience()) throw Setback(why_unanswered());
  }
}

bool Sender::take_parcel() {
  auto parcel = outbox_.take(flights_.size() < eager_flights);
  if (parcel) flights_.push_back({std::move(*parcel), clock_.now()});
  return parcel.has_value();
}

bool Sender::send_next(Connection& connection) {
  if (deferral_ || (setbacks_ != 0 && sent_ != 0)) return false;
  if (sent_ == flights_.size()) {
    if (!take_parcel()) return false;
  } else if (!why_late(flights_[sent_]).empty()) {
    throw Setback(last_setback_);
  }
  Flight& flight = flights_[sent_++];
  if (flight.tries.stored()) return true;
  if (!flight.since_first_try) flight.since_first_try.emplace();
  flight.tries.begin(refused_ids_are_held_);
  ++open_;
  const Parcel& parcel = flight.parcel;
  flight.after = last_place_[parcel.partition];
  connection.send(parcel.number, subject_ + '.' + std::to_string(parcel.partition),
                  headers(parcel.partition, parcel.sequence, flight.tries.revision()),
                  parcel.bytes);
  return true;
}

void Sender::note(const Reply& reply) {
  if (flights_.empty()) return;
  const u64 index = reply.number - flights_.front().parcel.number;
  if (index >= sent_ || flights_[index].tries.stored()) return;
  Flight& flight = flights_[index];

  const Answer answer = read_answer(reply.body);
  const bool stored = answer.verdict == Verdict::stored;
  // A message goes to every stream that takes its subject, in whichever domain.
  if (stored && domain_ && reply.body.value("domain", "") != *domain_) {
    heard_other_domain_ = true;
    return;
  }
  if (flight.tries.open()) --open_;
  flight.tries.end(answer.verdict);
  if (stored) return acknowledge(flight, answer);
  if (answer.verdict == Verdict::id_held && flight.tries.id_spent()) refused_ids_are_held_ = true;
  if (!deferral_) deferral_ = answer.cause;
}

void Sender::acknowledge(Flight& flight, const Answer& answer) {
  if (answer.place <= flight.after && !answer.duplicate) {
    throw Refusal("the stream has lost messages that it had acknowledged: it went back from " +
                  std::to_string(flight.after) + " messages to " +
                  std::to_string(answer.place - 1));
  }
  u64& last_place = last_place_[flight.parcel.partition];
  last_place = std::max<u64>(last_place, answer.place);
  setbacks_ = 0;
  for (; !flights_.empty() && flights_.front().tries.stored(); flights_.pop_front()) {
    outbox_.settle(std::move(flights_.front().parcel));
    if (sent_ != 0) --sent_;
  }
}

std::string Sender::why_unanswered() const {
  if (deferral_) return *deferral_;
  if (!heard_other_domain_) return explain(NATS_TIMEOUT);
  const std::string name = domain_.value_or("");
  return "only a stream outside the domain " + (name.empty() ? "of this server" : name) +
         " answers";
}

std::string Sender::why_late(const Flight& flight) const {
  const bool unsafe = flight.since_first_try && flight.since_first_try->elapsed() > safe_for_;
  const Seconds waited = clock_.now() - flight.taken_at;
  if (waited <= timeout_ && !unsafe) return "";
  const bool suspended = waited < timeout_ - std::chrono::seconds(1);
  return "no acknowledgement came for " + time_text(suspended ? safe_for_ : timeout_) +
         (timeout_shortened_ ? ", half the stream's duplicate window" : "") +
         (suspended ? ". The process was suspended, and a retry could now be stored twice" : "");
}

void Sender::give_up_if_late() const {
  const std::string why = flights_.empty() ? "" : why_late(flights_.front());
  if (!why.empty()) throw Refusal(why + "; " + last_setback_);
}

}  // namespace hoststream::detail::nats
