#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <fstream>
#include <hoststream/device.hpp>
#include <iostream>
#include <regex>
#include <system_error>

#include "choice/choice.hpp"
#include "common/command_line.hpp"
#include "headline.hpp"
#include "plan.hpp"
#include "report.hpp"

namespace bench {
namespace {

constexpr const char* usage = R"(Usage: stream_bench [options]

With --record-size and --rate, it tries each way of getting such records to the host, and says which
to use. Without them, it sweeps both modes against hand-written baselines and the link's ceilings.)";

constexpr const char* epilogue = R"(Examples:
  stream_bench --record-size 16 --rate 10M --lanes 1 --latency-budget 50us
  stream_bench --quick --json run.json && bench/plot.py run.json plots
  stream_bench --only 'ceiling|size/.*/64 B'

Exit status: 0 success (a missed target too), 1 a failed run or wrong records, 2 bad usage,
128 + N after signal N.)";

std::vector<Case> plan(hoststream::Backend backend) {
  const Setup base{.bytes = 1024 * MiB};
  std::vector<Case> cases = plan_channel_sweeps(base);
#ifdef BENCH_HAS_CUDA
  std::ranges::move(plan_gpu_cases(base), std::back_inserter(cases));
  check_headlines(cases);  // On either backend, so that tests without a GPU find a wrong name.
#endif
  if (backend == hoststream::Backend::cpu) {
    return plan_channel_sweeps({.backend = backend, .partitions = 2, .bytes = 4 * MiB});
  }
  hoststream::describe_device();  // Throws if there is none.
  return cases;
}

void keep_matching(std::vector<Case>& cases, const app::CommandLine& line) {
  try {
    const std::regex wanted(line.text("only"));
    std::erase_if(cases, [&](const Case& one) { return !std::regex_search(one.name(), wanted); });
  } catch (const std::regex_error&) {
    line.refuse("only", "a regular expression");
  }
  if (cases.empty()) {
    line.refuse("only",
                "a pattern that matches a SWEEP/CONTENDER/POINT of the table, such as "
                "'size/batch push/64 B'; baselines and latencies need a GPU");
  }
}

/// Each round runs every case, so that a drifting machine affects all alike. Round 0 warms up.
void measure(Run& run) {
  const bool terminal = isatty(STDERR_FILENO) != 0;
  for (int round = 0; round <= run.rounds; ++round) {
    const std::string label =
        round == 0 ? "warming up"
                   : "round " + std::to_string(round) + " of " + std::to_string(run.rounds);
    if (!terminal) std::cerr << "stream_bench: " << label << '\n';
    for (Case& one : run.cases) {
      if (app::interrupted() || app::stdout_closed()) break;
      if (one.once && round != 1) continue;
      if (terminal) std::cerr << '\r' << label << ": " << one.name() << "\x1b[K";
      try {
        for (const auto& [figure, value] : one.run(one.setup)) {
          if (round != 0) one.samples[figure].push_back(value);
        }
      } catch (const std::exception& error) {
        throw std::runtime_error(one.name() + ": " + app::reason(error));
      }
    }
    if (app::interrupted() || app::stdout_closed()) run.rounds = round;
  }
  if (terminal) std::cerr << "\r\x1b[K";
  std::erase_if(run.cases, [](const Case& one) { return one.samples.empty(); });
}

/// A baseline is run in several variants of one name, and the fastest stands for it.
void keep_best_variants(std::vector<Case>& cases) {
  std::vector<Case> best;
  for (const Case& one : cases) {
    const auto rival = std::ranges::find(best, one.name(), &Case::name);
    if (rival == best.end()) {
      best.push_back(one);
    } else if (one.median("gb_per_s") > rival->median("gb_per_s")) {
      *rival = one;
    }
  }
  cases = best;
}

struct Report {
  std::string text;
  std::string json;
};

/// Nothing if a signal came before the first figure.
std::optional<Report> run_sweeps(const app::CommandLine& line) {
  Run run{line.backend(), line.given("quick") ? 5 : 15, {}};
  run.cases = plan(run.backend);
  keep_matching(run.cases, line);
  measure(run);
  if (run.cases.empty()) return std::nullopt;
  keep_best_variants(run.cases);
  return Report{as_text(run), as_json(run)};
}

/// Nothing if a signal came before the first trial.
std::optional<Report> answer(const choice::Question& question) {
  if (question.backend == hoststream::Backend::cuda) hoststream::describe_device();  // May throw.
  const choice::Answer answer = choice::measure(question);
  if (answer.results.empty()) return std::nullopt;
  return Report{as_text(answer), as_json(answer)};
}

/// Nothing if the command line asks for the sweeps.
std::optional<choice::Question> read_question(const app::CommandLine& line) {
  constexpr std::array flags{"record-size", "rate", "lanes", "latency-budget"};
  if (std::ranges::none_of(flags, [&](const char* flag) { return line.given(flag); })) {
    return std::nullopt;
  }
  choice::Question question{};
  if (line.given("record-size")) {
    question.load.record_bytes = line.bytes("record-size", 1, choice::record_sizes.back());
  }
  if (line.given("rate")) question.load.rate = line.rate("rate");
  question.load.lanes = line.number("lanes", 1, 32);
  if (line.given("latency-budget")) {
    question.budget_us = line.seconds("latency-budget").count() * 1e6;
    if (std::isfinite(*question.budget_us) && !line.text("latency-budget").ends_with('s')) {
      throw app::UsageError("--latency-budget needs a unit, as in 50us or 2ms");
    }
  }
  if (!line.given("record-size") || !line.given("rate")) {
    throw app::UsageError("give both --record-size and --rate, as in --record-size 16 --rate 10M");
  }
  if (line.given("only")) throw app::UsageError("--only chooses sweeps, so it takes no --rate");
  question.backend = line.backend();
  return question;
}

bool run_program(int argc, char** argv) {
  app::CommandLine line("stream_bench", usage, epilogue);
  line.option("record-size", "SIZE", nullptr, "your record: 1 B to 4KiB")
      .option("rate", "R", nullptr, "your records a second, such as 5000, 200k or 10M")
      .option("lanes", "N", "32", "how many of a warp's 32 lanes push together; 1 for rare hits")
      .option("latency-budget", "TIME", nullptr,
              "the most that the p99 may be, such as 50us or 2ms")
      .flag("quick", "5 rounds of the sweeps instead of 15; about 2 minutes on a GPU")
      .option("json", "FILE", nullptr, "also write every figure to FILE")
      .option("only", "REGEX", nullptr, "run the cases whose SWEEP/CONTENDER/POINT matches")
      .option("backend", "NAME", "auto",
              "cuda, cpu (a smoke run), or auto: cuda if there is a GPU");
  if (!line.parse(argc, argv)) return true;

  const std::optional<choice::Question> question = read_question(line);
  const std::string path = line.text("json");
  // Opening to append finds a bad path now, and leaves an earlier report whole until the end.
  if (line.given("json") && !std::ofstream(path, std::ios::app)) {
    throw app::UsageError("cannot write --json '" + path +
                          "': " + std::generic_category().message(errno));
  }
  const std::optional<Report> report = question ? answer(*question) : run_sweeps(line);
  if (!report) {
    std::cerr << "stream_bench: stopped before the first figure\n";
    return true;
  }

  const bool saved = !line.given("json") || (std::ofstream(path) << report->json << std::flush);
  const int problem = errno;
  app::write_stdout(report->text);
  if (!saved)
    throw std::system_error(problem, std::generic_category(), "cannot write '" + path + "'");
  return true;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  return app::run_main("stream_bench", [&] { return bench::run_program(argc, argv); });
}
