// A NATS sink is an outbox, and a thread that runs its sender.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <future>
#include <hoststream/nats.hpp>
#include <thread>

#include "sinks/guarded_sink.hpp"
#include "sinks/nats/sender.hpp"
#include "system/exit.hpp"

namespace hoststream::detail {
namespace nats {
namespace {

void validate(const NatsOptions& options, std::size_t record_bytes) {
  if (options.window_bytes < record_bytes) {
    throw std::invalid_argument(message("window_bytes is ", options.window_bytes,
                                        "; allowed: one record (", record_bytes, ") or more"));
  }
  if (!(options.timeout > Seconds(0))) {
    throw std::invalid_argument(
        message("timeout is ", time_text(options.timeout), "; allowed: more than 0"));
  }
  const auto visible = [](char c) { return c > ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (options.producer.size() > 64 || !std::ranges::all_of(options.producer, visible)) {
    throw std::invalid_argument(
        message("producer is '", options.producer,
                "'; allowed: up to 64 ASCII characters, without spaces, quotes or backslashes"));
  }
  if (!options.domain.empty() && !is_domain(options.domain)) {
    throw std::invalid_argument(
        message("domain is '", options.domain,
                "'; allowed: up to 200 ASCII characters, without dots, spaces, * or >"));
  }
  if (!options.inbox_prefix.empty() && !is_inbox_prefix(options.inbox_prefix)) {
    throw std::invalid_argument(message("inbox_prefix is '", options.inbox_prefix,
                                        "'; allowed: up to 200 ASCII characters, with single dots "
                                        "between words, and without spaces, * or >"));
  }
}

/// Without the random part, the server would take a restarted producer's messages for doubles.
std::string producer_id(const NatsOptions& options) {
  std::array<char, 65> host{};
  gethostname(host.data(), host.size() - 1);
  return (options.producer.empty() ? host.data() : options.producer) + '-' + unique_word();
}

class NatsSink final : public RawSink {
 public:
  NatsSink(const Address& address, const Field& record, const NatsOptions& options) {
    const std::string producer = producer_id(options);
    outbox_ = std::make_shared<Outbox>(address.shown + " as " + producer, record.bytes,
                                       options.window_bytes);
    // Every call of the client is on this thread, so the client's threads block signals too.
    const auto connected = std::make_shared<std::promise<void>>();
    std::future<void> outcome = connected->get_future();
    thread_ = start_thread("hoststream-nats", [&, connected, outbox = outbox_] {
      std::optional<Sender> sender;
      try {
        connect(sender, *outbox, address, options, producer, record);
      } catch (...) {
        return connected->set_exception(std::current_exception());
      }
      connected->set_value();
      try {
        sender->run();  // NOLINT(bugprone-unchecked-optional-access): `connect` has set it
      } catch (const std::exception& error) {
        outbox->fail(error.what());
      }
    });
    try {
      outcome.get();
    } catch (...) {
      thread_.join();
      throw;
    }
    at_exit_.emplace([outbox = outbox_](ExitDuty::Pass pass) {
      if (pass == ExitDuty::flush) outbox->wind_down();
    });
  }

  ~NatsSink() override {
    outbox_->wind_down();
    outbox_->dismiss();
    // While it fails a channel, the thread may become that channel's last owner, and so ours.
    thread_.get_id() == std::this_thread::get_id() ? thread_.detach() : thread_.join();
  }

  void write(const void* records, std::size_t count, int partition,
             const WeakChannel& caller) override {
    outbox_->put(static_cast<const char*>(records), count, partition, caller);
  }
  void flush(const WeakChannel& caller) override { outbox_->flush(caller); }
  void report_to(const WeakChannel& channel) override { outbox_->report_to(channel); }
  [[nodiscard]] std::uint64_t stored() const noexcept override { return outbox_->stored(); }
  [[nodiscard]] std::string name() const override { return outbox_->name(); }

 private:
  static void connect(std::optional<Sender>& sender, Outbox& outbox, const Address& address,
                      const NatsOptions& options, const std::string& producer,
                      const Field& record) {
    try {
      sender.emplace(outbox, address, options, producer, record);
    } catch (const Trouble& trouble) {
      throw Error(message("cannot publish to ", address.shown, ": ", trouble.what()));
    }
  }

  std::shared_ptr<Outbox> outbox_;
  std::thread thread_;
  std::optional<ExitDuty> at_exit_;
};

}  // namespace
}  // namespace nats

std::shared_ptr<RawSink> open_nats(std::string_view url, const Field& record,
                                   const NatsOptions& options) {
  const nats::Address address(url);
  nats::validate(options, record.bytes);
  return std::make_shared<GuardedSink>(
      std::make_shared<nats::NatsSink>(address, record, address.applied_to(options)), record);
}

}  // namespace hoststream::detail
