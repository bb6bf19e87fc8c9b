#include "nats_baseline.hpp"

#include <stdexcept>

#if BENCH_HAS_NATS
#include <nats/nats.h>

#include <algorithm>
#include <atomic>
#include <hoststream/nats.hpp>
#include <memory>
#include <sstream>

namespace bench {
namespace {

void check(natsStatus status) {
  if (status == NATS_OK) return;
  throw std::runtime_error(std::string("the NATS client failed: ") + natsStatus_GetText(status));
}

/// The parts of an address that a sink has accepted.
struct Target {
  explicit Target(const std::string& url) {
    const std::size_t slash = url.find('/', std::max(url.rfind('@') + 1, url.find("//") + 2));
    const std::size_t query = std::min(url.find('?', slash), url.size());
    server = url.substr(0, slash);
    subject = url.substr(slash + 1, query - slash - 1);
    std::istringstream settings(url.substr(std::min(query + 1, url.size())));
    for (std::string name, value;
         std::getline(settings, name, '=') && std::getline(settings, value, '&');) {
      if (name == "domain") domain = value;
      if (name == "inbox_prefix") inbox_prefix = value;
    }
  }

  std::string server, subject, domain, inbox_prefix;
};

class Session {
 public:
  Session(const Target& target, jsOptions options) : subject(target.subject + ".0") {
    natsOptions* settings = nullptr;
    check(natsOptions_Create(&settings));
    const std::unique_ptr<natsOptions, void (*)(natsOptions*)> owned(settings, natsOptions_Destroy);
    check(natsOptions_SetURL(settings, target.server.c_str()));
    check(natsOptions_SetCustomInboxPrefix(settings, target.inbox_prefix.c_str()));
    natsConnection* connection = nullptr;
    check(natsConnection_Connect(&connection, settings));
    connection_.reset(connection);
    options.Domain = target.domain.c_str();
    check(natsConnection_JetStream(&context, connection, &options));
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { jsCtx_Destroy(context); }

  /// The name of the stream that takes the subject.
  [[nodiscard]] std::string stream() const {
    jsOptions options;
    check(jsOptions_Init(&options));
    options.Stream.Info.SubjectsFilter = subject.c_str();
    jsStreamNamesList* names = nullptr;
    check(js_StreamNames(&names, context, &options, nullptr));
    std::string name = names->List[0];
    jsStreamNamesList_Destroy(names);
    return name;
  }

  const std::string subject;
  jsCtx* context = nullptr;

 private:
  std::unique_ptr<natsConnection, void (*)(natsConnection*)> connection_{nullptr,
                                                                         natsConnection_Destroy};
};

jsOptions default_options() {
  jsOptions options;
  check(jsOptions_Init(&options));
  return options;
}

}  // namespace

hoststream::Seconds through_client(const std::string& url, std::span<const char> piece,
                                   std::uint64_t pieces) {
  static std::atomic<bool> refused{false};
  jsOptions options = default_options();
  options.PublishAsync.MaxPending = hoststream::NatsOptions{}.window_bytes / piece.size();
  options.PublishAsync.StallWait = 30000;
  options.PublishAsync.ErrHandler = [](jsCtx*, jsPubAckErr*, void*) { refused = true; };
  const Session session(Target(url), options);
  jsPubOptions waiting;
  check(jsPubOptions_Init(&waiting));
  waiting.MaxWait = 30000;

  const auto start = std::chrono::steady_clock::now();
  for (std::uint64_t i = 0; i < pieces; ++i) {
    check(js_PublishAsync(session.context, session.subject.c_str(), piece.data(), piece.size(),
                          nullptr));
  }
  check(js_PublishAsyncComplete(session.context, &waiting));
  if (refused) throw std::runtime_error("the server refused a message");
  return std::chrono::steady_clock::now() - start;
}

void require_empty(const std::string& url) {
  const Session session(Target(url), default_options());
  jsStreamInfo* info = nullptr;
  check(js_GetStreamInfo(&info, session.context, session.stream().c_str(), nullptr, nullptr));
  const std::uint64_t messages = info->State.Msgs;
  jsStreamInfo_Destroy(info);
  if (messages == 0) return;
  throw std::runtime_error("the stream " + session.stream() + " holds messages, which the " +
                           "benchmark could delete or push out; give it a subject of its own");
}

void purge(const std::string& url) {
  jsOptions options = default_options();
  const Session session(Target(url), options);
  options.Wait = 30000;
  options.Stream.Purge.Subject = session.subject.c_str();
  check(js_PurgeStream(session.context, session.stream().c_str(), &options, nullptr));
}

}  // namespace bench
#else
// The sink runs first, and says what is missing.
hoststream::Seconds bench::through_client(const std::string&, std::span<const char>,
                                          std::uint64_t) {
  throw std::logic_error("sink_bench was built without the NATS client");
}
void bench::require_empty(const std::string&) {}
void bench::purge(const std::string&) {}
#endif
