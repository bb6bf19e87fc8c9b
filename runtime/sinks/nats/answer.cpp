#include "sinks/nats/answer.hpp"

#include "sinks/nats/connection.hpp"

namespace hoststream::detail::nats {
namespace {

// JetStream's own numbers for its errors.
constexpr int quota_exceeded = 10002;
constexpr int store_failed = 10077;
constexpr int id_in_process = 10158;

Answer id_held() {
  return {Verdict::id_held, "the stream holds the id of an earlier try, but has not stored it"};
}

Answer read_error(const nlohmann::json& error) {
  const std::string description = error.value("description", "");
  const std::string cause = "the server says: " + description;
  const int number = error.value("err_code", 0);
  if (number == id_in_process) return id_held();
  // Only the text tells a limit of the stream from a fault of one server's disk.
  if (number == store_failed && description.starts_with("maximum ")) return {Verdict::full, cause};
  // These codes are HTTP's, by which the request is at fault below 500.
  const int code = error.value("code", 0);
  if (number == quota_exceeded || code == 429) return {Verdict::turned_away, cause};
  if (code >= 500) return {Verdict::unclear, cause};
  throw Refusal(cause);
}

}  // namespace

Answer read_answer(const nlohmann::json& body) {
  if (body.contains("error")) return read_error(body["error"]);
  const auto place = body.value<std::uint64_t>("seq", 0);
  const bool duplicate = body.value("duplicate", false);
  if (place != 0) return {.verdict = Verdict::stored, .place = place, .duplicate = duplicate};
  if (duplicate) return id_held();  // Server 2.10 has no error for it.
  throw Refusal(not_jetstream);
}

}  // namespace hoststream::detail::nats
