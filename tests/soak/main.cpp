// Streams a great many checksummed records through drawn settings, and checks every one.
#include <iostream>

#include "common/command_line.hpp"
#include "rounds.hpp"

namespace soak {
namespace {

using u64 = unsigned long long;

bool run(int argc, char** argv) {
  app::CommandLine line("hoststream_soak", "Usage: hoststream_soak [options]",
                        "Exit status: 0 if no record was wrong, lost or doubled.");
  line.option("records", "N", "100000000000", "stream at least this many")
      .option("seed", "N", "1", "draws the sizes, modes, rings and consumer pauses")
      .option("quick-rounds", "N", "0",
              "follow each round with N of staged 8 B records, to reach a large count sooner")
      .option("backend", "NAME", "cuda", "cuda, cpu or auto");
  if (!line.parse(argc, argv)) return true;
  const u64 goal = line.number("records", 1, INT64_MAX);
  const u64 quick_rounds = line.number("quick-rounds", 0, 100);
  const hoststream::Backend backend = line.backend();
  std::mt19937 random(line.number("seed", 0, UINT32_MAX));

  Outcome total;
  u64 rounds = 0;
  for (; total.records < goal && total.wrong == 0 && !app::interrupted(); ++rounds) {
    const bool quick = rounds % (quick_rounds + 1) != 0;
    const bool relay = rounds / (quick_rounds + 1) % 16 == 1;
    const Outcome outcome = (quick   ? quick_round
                             : relay ? relay_round
                                     : flood_round)(backend, random);
    total = {total.records + outcome.records, outcome.wrong, total.relaxed + outcome.relaxed};
  }
  std::cout << to_string(backend) << " backend: " << total.records << " records in " << rounds
            << " rounds (" << total.relaxed << " in relaxed ones), " << total.wrong
            << " wrong, lost or doubled\n";
  return total.wrong == 0;
}

}  // namespace
}  // namespace soak

int main(int argc, char** argv) {
  return app::run_main("hoststream_soak", [&] { return soak::run(argc, argv); });
}
