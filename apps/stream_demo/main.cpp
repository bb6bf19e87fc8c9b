#include <iostream>

#include "common/process.hpp"
#include "stream_demo/doctor.hpp"
#include "stream_demo/settings.hpp"
#include "stream_demo/summary.hpp"

namespace demo {
namespace {

bool run(const Settings& settings) {
  const Summary summary =
      settings.workload == Workload::search ? run_search(settings) : run_sequence(settings);
  try {
    if (summary.failure) std::rethrow_exception(summary.failure);
  } catch (const app::OutputClosed&) {
    throw;
  } catch (...) {
    std::cerr << format(settings, summary);  // What was delivered until then still counts.
    throw;
  }
  if (summary.verified() && app::stdout_closed()) throw app::OutputClosed();
  if (settings.print) {
    std::cerr << format(settings, summary);
  } else {
    app::write_stdout(format(settings, summary));
  }
  if (!summary.problem.empty()) std::cerr << "stream_demo: " << summary.problem << '\n';
  return summary.verified();
}

}  // namespace
}  // namespace demo

int main(int argc, char** argv) {
  return app::run_main("stream_demo", [&] {
    const auto settings = demo::read_settings(argc, argv);
    if (!settings) return true;
    return settings->doctor ? demo::run_doctor(*settings) : demo::run(*settings);
  });
}
