#include "stream_demo/summary.hpp"

#include <algorithm>
#include <hoststream/device.hpp>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

#include "common/prefix.hpp"

namespace demo {
namespace {

using Json = nlohmann::ordered_json;

std::string device_name(const Settings& settings) {
  if (settings.channel.backend == hoststream::Backend::cpu) return "host threads, no GPU";
  return hoststream::describe_device().name;
}

Json as_json(const Settings& settings, const Summary& summary) {
  return {
      {"mode", to_string(settings.channel.mode)},
      {"backend", to_string(settings.channel.backend)},
      {"device", device_name(settings)},
      {"workload", settings.workload == Workload::search ? "search" : "sequence"},
      {"partitions", settings.channel.partitions},
      {"delivered", summary.stats.delivered},
      {"dropped", summary.stats.dropped},
      {"discarded", summary.stats.discarded},
      {"verified", summary.verified()},
      {"stopped", summary.stopped},
      {"seconds", summary.seconds},
      {"records_per_second", summary.rate()},
      {"bytes_per_second", summary.rate() * static_cast<double>(summary.record_bytes)},
      {"first_value_seconds", summary.first_value ? Json(*summary.first_value) : Json()},
      {"kernel_end_seconds", summary.kernel_end},
      {"output", summary.output ? Json(summary.output->where) : Json()},
      {"stored", summary.output ? Json(summary.output->records) : Json()},
      {"latency_p50_seconds", summary.latency ? Json(summary.latency->p50) : Json()},
      {"latency_p99_seconds", summary.latency ? Json(summary.latency->p99) : Json()},
      {"rate", settings.rate ? Json(*settings.rate) : Json()},
      {"paced", !summary.paced ? Json()
                               : Json{{"rate", summary.paced->rate},
                                      {"latency_p50_seconds", summary.paced->latency.p50},
                                      {"latency_p99_seconds", summary.paced->latency.p99}}},
      {"spread", !summary.spread ? Json()
                                 : Json{{"partitions", summary.spread->partitions},
                                        {"records_per_second", summary.spread->rate}}},
  };
}

std::string as_line(const Json& object) {
  return object.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// The rows of the text summary, in order. A row that does not apply has no text.
using Rows = std::vector<std::pair<std::string, std::string>>;

Rows as_rows(const Settings& settings, const Summary& summary) {
  Rows rows;
  const auto row = [&](const char* label, const auto&... parts) {
    std::ostringstream out;
    out << std::fixed << std::setprecision(3);
    ((out << parts), ...);
    rows.emplace_back(label, out.str());
  };
  const std::optional<Stored>& output = summary.output;
  const std::optional<Latency>& latency = summary.latency;
  row("mode", to_string(settings.channel.mode));
  row("backend", to_string(settings.channel.backend));
  row("device", device_name(settings));
  row("delivered", summary.stats.delivered);
  row("dropped", summary.stats.dropped);
  summary.stats.discarded != 0 ? row("discarded", summary.stats.discarded) : row("discarded");
  output ? row("stored", output->records, " in ", output->where) : row("stored");
  settings.rate ? row("asked for", app::with_prefix(*settings.rate), "records/s")
                : row("asked for");
  const auto speed = [&](double rate) {
    return app::with_prefix(rate) + "records/s, " +
           app::with_prefix(rate * static_cast<double>(summary.record_bytes)) + "B/s";
  };
  row("rate", speed(summary.rate()));
  // A producer that is ahead of the consumer, or behind its schedule, only measures a queue.
  const bool queued = !settings.rate || (latency && latency->p50 > summary.seconds / 50);
  latency ? row("latency p50", latency->p50 * 1e6, queued ? " us, with queueing" : " us")
          : row("latency p50");
  latency ? row("latency p99", latency->p99 * 1e6, " us") : row("latency p99");
  summary.first_value ? row("first value", "after ", *summary.first_value * 1e3, " ms")
                      : row("first value", "none came");
  row("kernel ended", "after ", summary.kernel_end * 1e3, " ms",
      summary.stopped ? ", on request" : "");
  row("verified", summary.verified() ? "yes" : "no");
  if (!settings.finds_limits) return rows;

  const std::optional<Paced>& paced = summary.paced;
  const std::optional<Spread>& spread = summary.spread;
  paced ? row("how soon", paced->latency.p50 * 1e6, " us, p99 ", paced->latency.p99 * 1e6, " us")
        : row("how soon");
  paced ? row("  when", "paced at ", app::with_prefix(paced->rate), "records/s") : row("  when");
  row("how many", speed(spread ? spread->rate : summary.rate()));
  spread ? row("  when", spread->partitions, " threads check a flood")
         : row("  when", "1 thread checks a flood");
  return rows;
}

std::string as_text(const std::vector<Rows>& columns) {
  std::ostringstream out;
  for (std::size_t row = 0; row < columns.front().size(); ++row) {
    const auto blank = [&](const Rows& column) { return column[row].second.empty(); };
    if (std::ranges::all_of(columns, blank)) continue;
    out << std::left << std::setw(14) << columns.front()[row].first;
    for (const Rows& column : columns) {
      const bool last = &column == &columns.back();
      out << std::setw(last ? 0 : 34) << column[row].second << (last ? "\n" : "  ");
    }
  }
  return out.str();
}

}  // namespace

std::string format(const Settings& settings, const Summary& summary) {
  return settings.json ? as_line(as_json(settings, summary))
                       : as_text({as_rows(settings, summary)});
}

std::string format_comparison(Settings settings, const std::vector<Summary>& summaries) {
  Json object;
  std::vector<Rows> columns;
  settings.channel.mode = hoststream::Mode::zerocopy;
  for (const Summary& summary : summaries) {
    object[std::string(to_string(settings.channel.mode))] = as_json(settings, summary);
    columns.push_back(as_rows(settings, summary));
    settings.channel.mode = hoststream::Mode::batch;
  }
  return settings.json ? as_line(object) : as_text(columns);
}

}  // namespace demo
