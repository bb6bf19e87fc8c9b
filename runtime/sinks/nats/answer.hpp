// What JetStream's reply to a published message means.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

namespace hoststream::detail::nats {

enum class Verdict : std::uint8_t {
  stored,
  /// The stream knew no such id, and had no room for the message.
  full,
  /// The server left this try alone, since it is busy or the account's quota is used up.
  turned_away,
  /// The stream knows the id from an earlier try, and has not stored that try so far.
  id_held,
  /// The server had trouble of its own, so other replicas may have stored the message.
  unclear,
};

struct Answer {
  Verdict verdict;
  std::string cause{};      ///< Why the message is not stored.
  std::uint64_t place = 0;  ///< The stream's sequence number for a stored message.
  bool duplicate = false;   ///< An earlier try stored it.
};

/// Throws Refusal for a reply that no later try can improve on.
Answer read_answer(const nlohmann::json& body);

}  // namespace hoststream::detail::nats
