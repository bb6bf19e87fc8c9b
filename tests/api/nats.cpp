// The options of nats_sink for a JetStream domain, an inbox prefix and warnings.
#include <hoststream/nats.hpp>

#include "check.hpp"

namespace {

using namespace hoststream;

/// The address has no subject, so nothing connects. A build without NATS throws Error.
bool is_refused(const NatsOptions& options) {
  try {
    const Sink<int> sink = nats_sink<int>("nats://127.0.0.1", options);
  } catch (const std::invalid_argument&) {
    return true;
  } catch (const Error&) {
    return true;
  }
  return false;
}

void nats_keeps_its_later_options() {
  const NatsOptions defaults;
  CHECK(defaults.domain.empty() && defaults.inbox_prefix.empty() && !defaults.on_warning);
  CHECK(is_refused({.configure = nullptr,
                    .domain = "hub",
                    .inbox_prefix = "replies.node7",
                    .on_warning = [](const std::string&) { CHECK(false); }}));
}

const bool added = api::add({"nats", {nats_keeps_its_later_options}});

}  // namespace
