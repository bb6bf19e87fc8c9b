#include "sinks/nats/stream.hpp"

#include <algorithm>
#include <hoststream/detail/wire/layout.hpp>
#include <set>

#include "system/waiting.hpp"

namespace hoststream::detail::nats {
namespace {

using Json = nlohmann::json;

/// JetStream's requests about streams. Old clients' own calls leave out newer settings, such as
/// persist_mode, and the sink must see those.
class StreamApi {
 public:
  StreamApi(Connection& connection, const std::string& domain, Seconds patience)
      : connection_(connection),
        prefix_(domain.empty() ? "$JS.API.STREAM." : "$JS." + domain + ".API.STREAM."),
        unheard_(domain.empty() ? "the server has no JetStream; start it with -js, or name the "
                                  "domain that has one"
                                : "no JetStream answers in the domain " + domain),
        patience_(patience) {}

  /// The streams that take any subject that matches.
  std::set<std::string> names(const std::string& filter) {
    const Json streams = ask("NAMES", {{"subject", filter}})["streams"];
    return {streams.begin(), streams.end()};
  }

  Json info(const std::string& name) { return ask("INFO." + name, Json::object()); }

  /// Returns the new stream's name.
  std::string create(const std::string& subject) {
    std::string name = subject;
    std::ranges::replace(name, '.', '_');
    try {
      // Producers may race here: asking for the same stream twice is no error.
      ask("CREATE." + name, {{"name", name}, {"subjects", {subject + ".*"}}, {"storage", "file"}});
      return name;
    } catch (const Refusal& refusal) {
      throw Refusal("no stream takes " + subject + ".*, and one named " + name +
                    " cannot be created: " + refusal.what());
    }
  }

 private:
  Json ask(const std::string& topic, const Json& request) {
    const std::uint64_t number = --last_request_;
    connection_.send(number, prefix_ + topic, {}, request.dump());
    for (const Stopwatch waited; waited.elapsed() < patience_;) {
      const auto reply = connection_.receive(std::chrono::milliseconds(20), unheard_);
      if (!reply || reply->number != number) continue;
      if (!reply->body.contains("error")) return reply->body;
      throw Refusal("the server says: " + reply->body["error"].value("description", ""));
    }
    throw Setback("JetStream does not answer");
  }

  Connection& connection_;
  const std::string prefix_;
  const std::string unheard_;
  const Seconds patience_;
  /// A cluster may answer twice. Requests count down from the top, and messages up from 0, so that
  /// a second answer is never taken for that of something else.
  std::uint64_t last_request_ = 0;
};

/// The descriptions of the streams that take the subject's partitions.
std::vector<Json> find_or_create(StreamApi& api, const std::string& subject) {
  std::set<std::string> names = api.names(subject + ".0");
  if (names.empty()) {
    names.insert(api.create(subject));  // Only `info` tells its domain.
  } else if (api.names(subject + ".*").size() > 1) {
    for (u32 partition = 1; partition < max_partitions; ++partition) {
      names.merge(api.names(subject + '.' + std::to_string(partition)));
    }
  }
  std::vector<Json> streams;
  streams.reserve(names.size());
  for (const std::string& name : names) streams.push_back(api.info(name));
  return streams;
}

void tighten(std::size_t& limit, const Json& config, const char* key) {
  const auto bytes = config.value<std::int64_t>(key, -1);
  if (bytes > 0) limit = std::min<std::size_t>(limit, bytes);
}

void examine(const Json& stream, StreamLimits& limits) {
  const Json& config = stream.at("config");
  const std::string it = "the stream " + config.value("name", "");
  if (config.value("no_ack", false)) throw Refusal(it + " is set to acknowledge nothing");
  if (config.value("persist_mode", "") == "async") {
    throw Refusal(it + " has persist_mode async, so a crash of the server would lose records " +
                  "that it has acknowledged; use another stream, or turn prepare_stream off");
  }
  const std::chrono::nanoseconds window(config.value<std::int64_t>("duplicate_window", 0));
  if (window.count() <= 0) {
    throw Refusal(it + " has a duplicate_window of 0, so it would store a retry twice; give it " +
                  "one of at least twice the timeout, such as 2 minutes");
  }
  limits.duplicate_window = std::min<Seconds>(limits.duplicate_window, window);
  limits.domain = stream.value("domain", "");
  tighten(limits.message_bytes, config, "max_msg_size");
  tighten(limits.total_bytes, config, "max_bytes");

  const std::string retention = config.value("retention", "limits");
  if (retention == "limits") return;
  if (retention == "interest" && stream.value("/state/consumer_count"_json_pointer, 0) == 0) {
    throw Refusal(it + " has interest retention and no consumer, so it would discard every " +
                  "record; add a consumer first, or turn prepare_stream off");
  }
  limits.warnings.push_back(it + " has " + retention + " retention, so after a restart of the " +
                            "server its readers may get a message twice. They can drop doubles " +
                            "by subject, Hoststream-Producer and Hoststream-Sequence.");
}

}  // namespace

StreamLimits prepare_stream(Connection& connection, const std::string& subject,
                            const std::string& domain, Seconds patience) {
  StreamApi api(connection, domain, patience);
  StreamLimits limits;
  for (const Json& stream : find_or_create(api, subject)) examine(stream, limits);
  return limits;
}

}  // namespace hoststream::detail::nats
