#pragma once

#include <array>
#include <deque>
#include <hoststream/nats.hpp>
#include <optional>
#include <string>

#include "sinks/nats/address.hpp"
#include "sinks/nats/connection.hpp"
#include "sinks/nats/outbox.hpp"
#include "sinks/nats/tries.hpp"
#include "threads/running_clock.hpp"

namespace hoststream::detail::nats {

/// Publishes an outbox's parcels, on one thread. After any setback it connects anew and sends all
/// that is unacknowledged again, in order and with the same ids, by which the server drops doubles.
/// `Tries` has the one exception.
class Sender {
 public:
  /// Connects, prepares the stream, and limits the outbox's parcels.
  Sender(Outbox& outbox, const Address& address, const NatsOptions& options, std::string producer,
         const Field& record);

  /// Returns when the outbox dismisses it. Throws Refusal when it gives up.
  void run();

 private:
  struct Flight {
    Parcel parcel;
    Seconds taken_at;
    std::optional<Stopwatch> since_first_try{};
    Tries tries{};
    u64 after = 0;  ///< Its partition's last place in the stream, when it was last sent.
  };

  /// For one step of one try.
  [[nodiscard]] Seconds patience() const;
  [[nodiscard]] Headers headers(int partition, u64 sequence, std::uint32_t revision) const;
  Connection& connected();
  void disconnect();
  void use(Connection& connection);
  bool take_parcel();
  bool send_next(Connection& connection);
  void note(const Reply& reply);
  void acknowledge(Flight& flight, const Answer& answer);
  [[nodiscard]] std::string why_unanswered() const;
  /// Why a message may not be tried again, or nothing.
  [[nodiscard]] std::string why_late(const Flight& flight) const;
  void give_up_if_late() const;

  Outbox& outbox_;
  const std::string subject_;
  /// Whose acknowledgements count. It is unknown if it was neither named nor asked for.
  std::optional<std::string> domain_;
  const std::string inbox_prefix_;
  const std::string no_stream_;
  const std::string producer_;
  const std::string fields_;
  Seconds timeout_;
  bool timeout_shortened_ = false;
  RunningClock clock_;
  /// How long after a first try the server is sure to drop a second. Suspensions count here.
  Seconds safe_for_ = timeout_;
  const Owned<natsOptions> settings_;
  std::optional<Connection> connection_;

  std::deque<Flight> flights_;
  std::size_t sent_ = 0;  // Those at the front that this connection has carried.
  std::size_t open_ = 0;  // Those among them that are unanswered.
  /// Why a message was not stored. Nothing more is sent on this connection, but it is kept until
  /// the open tries are answered too, since a message whose answer is lost cannot change its id.
  std::optional<std::string> deferral_;
  bool heard_other_domain_ = false;    // Since the oldest message became the oldest.
  bool refused_ids_are_held_ = false;  // The stream has shown the fault that `Tries` describes.
  /// Setbacks since the last acknowledgement. Until the next one, a single message is in flight, so
  /// that a server which is still starting cannot refuse one and then store its successor.
  int setbacks_ = 0;
  std::string last_setback_;
  std::array<u64, max_partitions> last_place_{};
};

}  // namespace hoststream::detail::nats
