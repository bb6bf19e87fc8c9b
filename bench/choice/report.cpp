// An answer as a table, and as JSON.
#include <iomanip>
#include <sstream>

#include "choice/choice.hpp"
#include "common/prefix.hpp"
#include "machine.hpp"
#include "text.hpp"

namespace bench::choice {
namespace {

bool on_gpu(const Answer& answer) { return answer.question.backend == hoststream::Backend::cuda; }

std::string describe(const Load& load) {
  std::ostringstream out;
  out << load.record_bytes << " B records at " << std::setprecision(12) << load.rate
      << " a second, from " << load.lanes << " of a warp's 32 lanes at a time";
  return out.str();
}

std::string settings_of(const Variant& variant) {
  if (variant.way == Way::relaunch) {
    return sentence(rounded(variant.slice_us), " us x ", variant.consumers);
  }
  if (!variant.tuned) return "default";
  return sentence("spin x ", variant.consumers, variant.lingers ? "" : ", linger 0");
}

void write_table(std::ostream& out, const std::vector<Result>& results) {
  const auto row = [&](const std::string& way, const std::string& settings, const auto&... cells) {
    out << "  " << std::left << std::setw(25) << way << std::setw(20) << settings << std::right;
    ((out << std::setw(11) << cells), ...);
    out << '\n';
  };
  row("way", "settings", "held", "records/s", "p50 us", "p99 us", "slow-down", "cores");
  for (const Result& one : results) {
    // Where the rate is not held, these figures only say how long the trial was.
    const auto if_held = [&](const std::string& cell) { return one.held ? cell : "-"; };
    const std::string floor = one.latency_is_floor ? ">" : "";
    row(name_of(one.variant.way), settings_of(one.variant), one.held ? "yes" : "no",
        app::with_prefix(one.rate), if_held(floor + rounded(one.p50_us)),
        if_held(floor + rounded(one.p99_us)), if_held(rounded(one.slowdown)),
        rounded(one.host_cores));
  }
}

Json as_json(const Load& load) {
  return {{"record_bytes", load.record_bytes}, {"rate", load.rate}, {"lanes", load.lanes}};
}

Json as_json(const Result& result) {
  const Variant& variant = result.variant;
  const auto if_held = [&](double value) { return result.held ? Json(value) : Json(); };
  const std::optional<std::string> options = options_line(variant);
  return {{"way", name_of(variant.way)},
          {"tuned", variant.tuned},
          {"options", options ? Json(*options) : Json()},
          {"consumers", variant.consumers},
          {"slice_us", options ? Json() : Json(variant.slice_us)},
          {"held", result.held},
          {"records_per_second", result.rate},
          {"p50_us", if_held(result.p50_us)},
          {"p99_us", if_held(result.p99_us)},
          {"latency_is_floor", result.latency_is_floor},
          {"slowdown", if_held(result.slowdown)},
          {"host_cores", result.host_cores}};
}

}  // namespace

std::string as_text(const Answer& answer) {
  const Question& question = answer.question;
  std::ostringstream out;
  out << heading(question.backend, "one trial of each variant") << "\nAsked for "
      << describe(question.load) << ".\n";
  if (answer.measured != question.load) out << "Measured " << describe(answer.measured) << ".\n";
  if (question.budget_us) out << "The p99 may be " << rounded(*question.budget_us) << " us.\n";
  out << '\n';
  write_table(out, answer.results);
  if (!on_gpu(answer)) return out.str() + '\n' + smoke_label + '\n';
  out << "\nRecommendation\n";
  for (const std::string& line : recommendation(answer)) out << "  " << line << '\n';
  if (const auto line = options_line(best_of(answer.results, question.budget_us).variant)) {
    out << "\n  " << *line << '\n';
  }
  return out.str();
}

std::string as_json(const Answer& answer) {
  const Question& question = answer.question;
  Json report = heading_as_json(question.backend);
  report["asked"] = as_json(question.load);
  report["measured"] = as_json(answer.measured);
  report["latency_budget_us"] = question.budget_us ? Json(*question.budget_us) : Json();
  for (const Result& one : answer.results) report["results"].push_back(as_json(one));
  report["best"] = on_gpu(answer) ? as_json(best_of(answer.results, question.budget_us)) : Json();
  report["recommendation"] = on_gpu(answer) ? Json(recommendation(answer)) : Json::array();
  return report.dump(1) + "\n";
}

}  // namespace bench::choice
