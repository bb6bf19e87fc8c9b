#include "stream_demo/summary.hpp"

#include <hoststream/device.hpp>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

namespace demo {
namespace {

std::string device_name(const Settings& settings) {
  if (settings.channel.backend == hoststream::Backend::cpu) return "host threads, no GPU";
  return hoststream::describe_device().name;
}

double rate(const Summary& summary) {
  return static_cast<double>(summary.stats.delivered) / summary.seconds;
}

std::string as_json(const Settings& settings, const Summary& summary) {
  using Json = nlohmann::ordered_json;
  const Json object{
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
      {"records_per_second", rate(summary)},
      {"bytes_per_second", rate(summary) * static_cast<double>(summary.record_bytes)},
      {"first_value_seconds", summary.first_value ? Json(*summary.first_value) : Json()},
      {"kernel_end_seconds", summary.kernel_end},
      {"output", summary.output ? Json(summary.output->where) : Json()},
      {"stored", summary.output ? Json(summary.output->records) : Json()},
  };
  return object.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string as_text(const Settings& settings, const Summary& summary) {
  std::ostringstream out;
  out << std::fixed << std::setprecision(3) << std::left;
  const auto row = [&](const char* label) -> std::ostream& {
    return out << std::setw(14) << label;
  };
  row("mode") << to_string(settings.channel.mode) << '\n';
  row("backend") << to_string(settings.channel.backend) << '\n';
  row("device") << device_name(settings) << '\n';
  row("delivered") << summary.stats.delivered << '\n';
  row("dropped") << summary.stats.dropped << '\n';
  if (summary.stats.discarded != 0) row("discarded") << summary.stats.discarded << '\n';
  if (const auto& output = summary.output) {
    row("stored") << output->records << " in " << output->where << '\n';
  }
  row("rate") << with_prefix(rate(summary)) << "records/s, "
              << with_prefix(rate(summary) * static_cast<double>(summary.record_bytes)) << "B/s\n";
  if (summary.first_value) {
    row("first value") << "after " << *summary.first_value * 1e3 << " ms\n";
  } else {
    row("first value") << "none came\n";
  }
  row("kernel ended") << "after " << summary.kernel_end * 1e3 << " ms"
                      << (summary.stopped ? ", on request\n" : "\n");
  row("verified") << (summary.verified() ? "yes" : "no") << '\n';
  return out.str();
}

}  // namespace

std::string with_prefix(double value) {
  const char* prefix = "";
  for (const char* next : {"k", "M", "G", "T"}) {
    if (value < 999.5) break;
    value /= 1000;
    prefix = next;
  }
  std::ostringstream out;
  out << std::setprecision(3) << value << ' ' << prefix;
  return out.str();
}

std::string format(const Settings& settings, const Summary& summary) {
  return settings.json ? as_json(settings, summary) : as_text(settings, summary);
}

}  // namespace demo
