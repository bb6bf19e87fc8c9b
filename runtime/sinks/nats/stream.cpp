#include "sinks/nats/stream.hpp"

#include <algorithm>

#include "system/waiting.hpp"

namespace hoststream::detail::nats {
namespace {

using Json = nlohmann::json;

Json ask(Connection& connection, const std::string& topic, const Json& request, Seconds patience) {
  connection.send(0, "$JS.API.STREAM." + topic, {}, request.dump());
  for (const Stopwatch waited; waited.elapsed() < patience;) {
    const auto reply = connection.receive(std::chrono::milliseconds(20),
                                          "the server has no JetStream; start it with -js");
    if (reply) return reply->body;
  }
  throw Setback("JetStream does not answer");
}

Json find_or_create(Connection& connection, const std::string& subject, Seconds patience) {
  const Json names = ask(connection, "NAMES", {{"subject", subject + ".0"}}, patience)["streams"];
  if (!names.empty()) {
    return ask(connection, "INFO." + names.at(0).get<std::string>(), Json::object(), patience);
  }
  std::string name = subject;
  std::ranges::replace(name, '.', '_');
  try {
    // Producers may race here: asking for the same stream twice is no error.
    const Json stream{{"name", name}, {"subjects", {subject + ".*"}}, {"storage", "file"}};
    return ask(connection, "CREATE." + name, stream, patience);
  } catch (const Refusal& refusal) {
    throw Refusal("no stream takes " + subject + ".*, and one named " + name +
                  " cannot be created: " + refusal.what());
  }
}

}  // namespace

StreamLimits prepare_stream(Connection& connection, const std::string& subject, Seconds patience) {
  const Json config = find_or_create(connection, subject, patience).at("config");
  if (config.value("no_ack", false)) {
    throw Refusal("the stream " + config.value("name", "") + " is set to acknowledge nothing");
  }
  StreamLimits limits;
  if (const auto bytes = config.value<std::int64_t>("max_msg_size", -1); bytes > 0) {
    limits.message_bytes = bytes;
  }
  if (const auto window = config.value<std::int64_t>("duplicate_window", 0); window > 0) {
    limits.duplicate_window = std::chrono::nanoseconds(window);
  }
  return limits;
}

}  // namespace hoststream::detail::nats
