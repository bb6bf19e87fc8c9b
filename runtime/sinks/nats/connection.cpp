#include "sinks/nats/connection.hpp"

#include <array>
#include <charconv>
#include <iomanip>
#include <random>
#include <sstream>
#include <string_view>

#include "sinks/nats/handshake.hpp"
#include "system/text.hpp"
#include "system/waiting.hpp"

namespace hoststream::detail::nats {
namespace {

void check_call(natsStatus status) {
  if (status != NATS_OK) throw Setback(explain(status));
}

Owned<natsConnection> connect(natsOptions* settings, Seconds patience) {
  const HandshakeLimit limit(patience);
  natsConnection* connection = nullptr;
  // Client 3.4.1 sends no signature if that begins with a zero byte, so the server refuses good
  // credentials once in 256 connections. Each connection signs another number.
  natsStatus status = NATS_CONNECTION_AUTH_FAILED;
  for (int tries = 0; tries < 3 && status == NATS_CONNECTION_AUTH_FAILED; ++tries) {
    status = client().natsConnection_Connect(&connection, settings);
  }
  Owned<natsConnection> owned(connection);
  check_call(status == NATS_SSL_ERROR && limit.reached() ? NATS_TIMEOUT : status);
  return owned;
}

/// `configure` may have set one, and no public call of the client tells it. So this uses a private
/// call, in the releases that are known to have it in this form.
std::string inbox_prefix_of(natsConnection* connection) {
  const auto new_inbox =
      client_before(3, 15)
          ? optional_call<natsStatus(natsConnection*, natsInbox**)>("natsConn_newInbox")
          : nullptr;
  if (new_inbox == nullptr) return "_INBOX";
  natsInbox* inbox = nullptr;
  check_call(new_inbox(connection, &inbox));
  const Owned<natsInbox> owned(inbox);
  const std::string_view subject = inbox;
  return std::string(subject.substr(0, subject.rfind('.')));
}

}  // namespace

std::string unique_word() {
  std::random_device random;
  std::ostringstream word;
  word << std::hex << std::setfill('0') << std::setw(8) << random() << std::setw(8) << random();
  return word.str();
}

Connection::Connection(natsOptions* settings, const std::string& inbox_prefix, Seconds patience)
    : connection_(connect(settings, patience)) {
  inbox_ = (inbox_prefix.empty() ? inbox_prefix_of(connection_.get()) : inbox_prefix) + '.' +
           unique_word() + '.';
  natsSubscription* replies = nullptr;
  check_call(
      client().natsConnection_SubscribeSync(&replies, connection_.get(), (inbox_ + '*').c_str()));
  replies_.reset(replies);
  // The server tells the max_payload of the account or user only after it has accepted us. One
  // round trip brings that, and any objection to the subscription.
  check_call(client().natsConnection_FlushTimeout(connection_.get(), in_milliseconds(patience)));
  throw_if_forbidden("; set inbox_prefix to one under which this user may subscribe");
}

/// A forbidden subject gets no reply, only an error on the connection.
void Connection::throw_if_forbidden(const char* advice) const {
  // The older call, which is all that old clients have, reads text that another thread may change.
  static auto* const read_error = optional_call<natsStatus(natsConnection*, char*, std::size_t)>(
      "natsConnection_ReadLastError");
  std::array<char, 256> copy{};
  const char* text = copy.data();
  const natsStatus status = read_error != nullptr
                                ? read_error(connection_.get(), copy.data(), copy.size())
                                : client().natsConnection_GetLastError(connection_.get(), &text);
  if (status == NATS_NOT_PERMITTED) throw Refusal(std::string("the server says: ") + text + advice);
}

std::size_t Connection::max_payload() const {
  return client().natsConnection_GetMaxPayload(connection_.get());
}

void Connection::send(std::uint64_t number, const std::string& subject, const Headers& headers,
                      std::span<const char> data) {
  natsMsg* mail = nullptr;
  check_call(client().natsMsg_Create(&mail, subject.c_str(),
                                     (inbox_ + std::to_string(number)).c_str(), data.data(),
                                     static_cast<int>(data.size())));
  const Owned<natsMsg> owned(mail);
  for (const auto& [key, value] : headers) {
    check_call(client().natsMsgHeader_Set(mail, key, value.c_str()));
  }
  const natsStatus status = client().natsConnection_PublishMsg(connection_.get(), mail);
  if (status == NATS_MAX_PAYLOAD) {
    throw Refusal("a message does not fit, since the server's max_payload has shrunk to " +
                  size_text(max_payload()));
  }
  if (status == NATS_TIMEOUT) send_timed_out_ = true;
  check_call(status);
}

std::optional<Reply> Connection::receive(Seconds timeout, const std::string& unheard) {
  natsMsg* mail = nullptr;
  const natsStatus status =
      client().natsSubscription_NextMsg(&mail, replies_.get(), in_milliseconds(timeout));
  const Owned<natsMsg> owned(mail);
  if (status == NATS_TIMEOUT) {
    throw_if_forbidden();
    return std::nullopt;
  }
  if (status == NATS_NO_RESPONDERS) throw Setback(unheard);
  check_call(status);
  if (client().natsMsg_IsNoResponders(mail)) throw Setback(unheard);

  const std::string_view subject = client().natsMsg_GetSubject(mail);
  const std::string_view data(client().natsMsg_GetData(mail), client().natsMsg_GetDataLength(mail));
  Reply reply{0, nlohmann::json::parse(data, nullptr, false)};
  std::from_chars(subject.data() + subject.rfind('.') + 1, subject.data() + subject.size(),
                  reply.number);
  if (!reply.body.is_object()) throw Refusal(not_jetstream);
  return reply;
}

bool Connection::server_silent() const {
  if (send_timed_out_) return true;  // The client has then closed the socket itself.
  // A server that lives answers a ping, and the socket of one that has died is closed at once.
  constexpr Seconds limit = std::chrono::milliseconds(250);
  const Stopwatch waited;
  return client().natsConnection_FlushTimeout(connection_.get(), in_milliseconds(limit)) ==
             NATS_TIMEOUT ||
         waited.elapsed() > limit;
}

}  // namespace hoststream::detail::nats
