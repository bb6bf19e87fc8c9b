#include "plan.hpp"

namespace bench {

std::string contender_name(const Setup& setup) {
  const char* const way = setup.buffered ? " buffered" : setup.relaxed ? " relaxed" : " push";
  return std::string(to_string(setup.mode)) + way;
}

std::string size_name(std::size_t bytes) {
  if (bytes >= MiB) return std::to_string(bytes / MiB) + " MiB";
  return bytes >= KiB ? std::to_string(bytes / KiB) + " KiB" : std::to_string(bytes) + " B";
}

std::vector<Setup> contenders(Setup base) {
  std::vector<Setup> setups;
  for (const auto mode : {hoststream::Mode::zerocopy, hoststream::Mode::batch}) {
    for (const bool buffered : {false, true}) {
      base.mode = mode;
      base.buffered = buffered;
      setups.push_back(base);
    }
  }
  return setups;
}

namespace {

/// Each point has `push` and `push_relaxed` at full speed, one right after the other.
void add_relaxed_pairs(std::vector<Case>& cases, const Setup& base) {
  const auto add = [&](const std::string& point, Setup setup) {
    setup.backend = base.backend;
    for (const bool relaxed : {false, true}) {
      setup.relaxed = relaxed;
      cases.push_back({"relaxed", contender_name(setup), point, setup, channel_rate});
    }
  };
  for (const int partitions : {1, base.partitions}) {
    for (const unsigned lanes : {32, 8, 1}) {
      add(std::to_string(lanes) + " of 32, " + std::to_string(partitions) + " x 4 MiB",
          {.lanes = lanes, .partitions = partitions, .bytes = base.bytes / (lanes == 32 ? 4 : 16)});
    }
  }
  for (const auto mode : {hoststream::Mode::zerocopy, hoststream::Mode::batch}) {
    add("one thread, 8 B", {.mode = mode,
                            .record_bytes = 8,
                            .blocks_each = 0,
                            .partitions = 1,
                            .bytes = base.bytes / 16384});
  }
}

}  // namespace

std::vector<Case> plan_channel_sweeps(const Setup& base) {
  std::vector<Case> cases;
  for (const Setup& contender : contenders(base)) {
    const auto add = [&](const std::string& sweep, const std::string& point, auto change) {
      Setup setup = contender;
      // Runs near the link's rate are the longest, so that their start and end weigh little.
      if (sweep != "size" && sweep != "stage" && sweep != "length") setup.bytes /= 4;
      change(setup);
      cases.push_back({sweep, contender_name(setup), point, setup, channel_rate});
    };
    for (const unsigned bytes : {4, 16, 64, 256}) {
      add("size", size_name(bytes), [&](Setup& s) { s.record_bytes = bytes; });
    }
    for (const unsigned lanes : {8, 1}) {
      add("lanes", std::to_string(lanes) + " of 32", [&](Setup& s) {
        s.lanes = lanes;
        s.bytes = s.buffered ? s.bytes * 2 : s.bytes / 4;
      });
    }
    for (const int blocks : {1, 4}) {
      add("producers", std::to_string(256 * blocks) + " a multiprocessor",
          [&](Setup& s) { s.blocks_each = blocks; });
    }
    add("producers", "one thread, 8 B", [&](Setup& s) {
      s.blocks_each = 0;
      s.partitions = 1;
      s.record_bytes = 8;
      s.bytes /= s.buffered ? 128 : 4096;
    });
    for (const int partitions : {1, 2, 4}) {
      add("partitions", std::to_string(partitions), [&](Setup& s) {
        s.partitions = partitions;
        s.bytes *= partitions;
      });
    }
    add("partitions", "1, per-record callback", [&](Setup& s) {
      s.partitions = 1;
      s.per_record = true;
    });
    for (const std::size_t capacity : {256 * KiB, 1 * MiB, 16 * MiB}) {
      add("capacity", size_name(capacity), [&](Setup& s) { s.capacity = capacity; });
    }
    if (contender.mode == hoststream::Mode::batch && contender.buffered) {
      for (const std::size_t batch : {64 * KiB, 256 * KiB, 1 * MiB, 4 * MiB}) {
        add("batch size", size_name(batch) + " of 4 x 8 MiB", [&](Setup& s) {
          s.partitions = 4;
          s.capacity = 8 * MiB;
          s.batch_bytes = batch;
        });
      }
    }
    if (contender.buffered) {
      for (const auto& [partitions, capacity] : {std::pair{4, 8 * MiB},
                                                 {6, 8 * MiB},
                                                 {6, 16 * MiB},
                                                 {8, 4 * MiB},
                                                 {8, 8 * MiB},
                                                 {8, 16 * MiB}}) {
        add("stage", "32 KiB, " + std::to_string(partitions) + " x " + size_name(capacity),
            [&](Setup& s) {
              s.large_stage = true;
              s.bytes *= 2;
              s.partitions = partitions;
              s.capacity = capacity;
            });
      }
    }
    if (contender.mode == hoststream::Mode::zerocopy && contender.buffered) {
      add("length", "1x", [&](Setup&) {});
      add("length", "10x", [&](Setup& s) { s.bytes *= 10; });
    }
  }
  add_relaxed_pairs(cases, base);
  for (const int listeners : {1, 2}) {
    const Setup setup{.backend = base.backend,
                      .buffered = true,
                      .partitions = 1,
                      .bytes = base.bytes,
                      .listeners = listeners};
    cases.push_back({"listeners", "lossless", listeners == 1 ? "alone" : "beside a slow one", setup,
                     channel_rate});
  }
  return cases;
}

}  // namespace bench
