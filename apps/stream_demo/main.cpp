#include <algorithm>
#include <iostream>
#include <thread>

#include "common/process.hpp"
#include "stream_demo/doctor.hpp"
#include "stream_demo/settings.hpp"
#include "stream_demo/summary.hpp"

namespace demo {
namespace {

/// A flood through one partition shows neither how soon a value can arrive, since it queues, nor
/// how many can, since one thread checks them all. So two short runs follow it.
void find_limits(Settings settings, Summary& summary) {
  settings.duration = std::chrono::milliseconds(300);
  settings.live_line = false;
  const auto run_briefly = [&]() -> std::optional<Summary> {
    if (app::interrupted() || !summary.verified()) return std::nullopt;
    Summary brief = run_sequence(settings);
    summary.problem = brief.problem;
    summary.failure = brief.failure;
    return brief;
  };

  settings.rate = 100e3;
  if (const auto paced = run_briefly(); paced && paced->latency) {
    summary.paced = {*settings.rate, *paced->latency};
  }

  settings.rate.reset();
  settings.channel.partitions =
      std::min(static_cast<int>(std::thread::hardware_concurrency()) / 2, 8);
  if (settings.channel.partitions < 2) return;
  if (const auto spread = run_briefly())
    summary.spread = {settings.channel.partitions, spread->rate()};
}

/// Throws what has ended the run, if anything has.
Summary run_workload(const Settings& settings) {
  Summary summary =
      settings.workload == Workload::search ? run_search(settings) : run_sequence(settings);
  if (settings.finds_limits && summary.verified()) find_limits(settings, summary);
  try {
    if (summary.failure) std::rethrow_exception(summary.failure);
  } catch (const app::OutputClosed&) {
    throw;
  } catch (...) {
    std::cerr << format(settings, summary);  // What was delivered until then still counts.
    throw;
  }
  if (summary.verified() && app::stdout_closed()) throw app::OutputClosed();
  return summary;
}

bool passes(const Summary& summary) {
  if (!summary.problem.empty()) std::cerr << "stream_demo: " << summary.problem << '\n';
  return summary.verified();
}

bool run(const Settings& settings) {
  const Summary summary = run_workload(settings);
  if (settings.print) {
    std::cerr << format(settings, summary);
  } else {
    app::write_stdout(format(settings, summary));
  }
  return passes(summary);
}

bool compare(Settings settings) {
  std::vector<Summary> summaries;
  for (const auto mode : {hoststream::Mode::zerocopy, hoststream::Mode::batch}) {
    settings.set_mode(mode);
    summaries.push_back(run_workload(settings));
    if (app::interrupted()) break;
  }
  app::write_stdout(format_comparison(settings, summaries));
  return std::ranges::all_of(summaries, passes);
}

}  // namespace
}  // namespace demo

int main(int argc, char** argv) {
  return app::run_main("stream_demo", [&] {
    const auto settings = demo::read_settings(argc, argv);
    if (!settings) return true;
    if (settings->doctor) return demo::run_doctor(*settings);
    return settings->compare ? demo::compare(*settings) : demo::run(*settings);
  });
}
