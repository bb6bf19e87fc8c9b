#include <algorithm>
#include <hoststream/feed.hpp>
#include <hoststream/resident.hpp>
#include <optional>
#include <stdexcept>
#include <vector>

#include "stream_anomaly/kernel.cuh"
#include "stream_anomaly/ledger.hpp"
#include "stream_anomaly/roster.hpp"
#include "stream_anomaly/scorer.hpp"

namespace anomaly {
namespace {

/// A block that is not resident would never read its partition, so a small GPU gets fewer.
app::Grid grid_of(const app::Launcher& launcher, int partitions) {
  app::Grid grid = launcher.grid_for<ScoreRows>(1, partitions);
  grid.blocks = std::min<app::u32>(grid.blocks, partitions);
  return grid;
}

template <class T>
std::shared_ptr<T[]> reserve(const app::Launcher& launcher, const Settings& settings,
                             std::size_t each) {
  try {
    return launcher.allocate<T>(settings.max_series * each);
  } catch (const std::exception& error) {
    const std::uint64_t bytes = settings.max_series * bytes_per_series(settings.window);
    throw std::runtime_error("cannot reserve " + std::to_string(bytes >> 20) + " MiB for " +
                             std::to_string(settings.max_series) + " series (" + error.what() +
                             "); lower --max-series");
  }
}

}  // namespace

class Scorer::Parts {
 public:
  explicit Parts(const Settings& settings)
      : roster_(settings.max_series),
        scores_(settings.channel),
        launcher_(settings.channel.backend),
        grid_(grid_of(launcher_, settings.partitions)),
        rows_(scores_, {.capacity_bytes = 4 * Ledger::batch_rows * sizeof(Row),
                        .partitions = static_cast<int>(grid_.blocks)}),
        partitions_(grid_.blocks),
        detectors_(reserve<Detector>(launcher_, settings, 1)),
        rings_(reserve<Moments>(launcher_, settings, settings.window.pieces())) {
    scores_.subscribe_batches([this](hoststream::Records<Score> scores) { ledger_.take(scores); },
                              {.on_end = [this](const hoststream::Stats&) {
                                ledger_.abandon();
                                ledger_.flush_output();
                              }});
  }

  /// Whatever ends the run early is on its way to the user already. The callback may have met the
  /// same closed pipe or full disk, and the channel is not to report that a second time.
  ~Parts() {
    scores_.cancel();
    try {
      scores_.finish();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): see above
    }
  }

  void start(const Settings& settings) {
    const ScoreRows body{rows_.reader(), scores_.writer(), detectors_.get(),
                         rings_.get(),   settings.window,  settings.threshold};
    const auto launch = [this, body](CUstream_st* stream) {
      app::Launcher::start(stream, grid_, body);
    };
    resident_.emplace(scores_, launch, launcher_.slices());
    ledger_.start(settings.output);
  }

  void add(std::string_view name, const Reading& reading) {
    Series& series = roster_.find(name, reading);
    const std::uint16_t ticket = ledger_.add(name, series.field, reading);
    Partition& partition = partitions_[series.id % grid_.blocks];
    ++partition.rows;
    const std::uint16_t back =
        series.last == 0 ? 0 : std::min<std::uint64_t>(partition.rows - series.last, far_back);
    series.last = partition.rows;
    partition.gathered.push_back({reading.number.value, series.id, 0, ticket, back});
    if (ledger_.full()) flush();
  }

  void flush() {
    const auto in_use = [](const Partition& partition) { return !partition.gathered.empty(); };
    const int used = std::count_if(partitions_.begin(), partitions_.end(), in_use);
    if (ledger_.abandoned() || (used != 0 && !ledger_.seal(used))) fail();
    for (app::u32 index = 0; index < grid_.blocks; ++index) {
      std::vector<Row>& gathered = partitions_[index].gathered;
      if (gathered.empty()) continue;
      gathered.back().closes_batch = 1;
      if (!rows_.write(std::span<const Row>(gathered), static_cast<int>(index))) fail();
      gathered.clear();
    }
    ledger_.check_output();
  }

  Ledger& ledger() { return ledger_; }

  void finish() { rows_.finish(); }

 private:
  struct Partition {
    std::vector<Row> gathered;
    std::uint64_t rows = 0;
  };

  [[noreturn]] void fail() {
    finish();
    throw std::runtime_error("the kernel ended before the input did");
  }

  Roster roster_;
  Ledger ledger_;
  hoststream::Channel<Score> scores_;
  app::Launcher launcher_;
  app::Grid grid_;
  hoststream::Feed<Row> rows_;
  std::vector<Partition> partitions_;
  std::shared_ptr<Detector[]> detectors_;
  std::shared_ptr<Moments[]> rings_;
  std::optional<hoststream::Resident> resident_;
};

// Starting apart from construction lets the destructor end a kernel whose start has failed halfway.
Scorer::Scorer(const Settings& settings) : parts_(std::make_unique<Parts>(settings)) {
  parts_->start(settings);
}

Scorer::~Scorer() = default;

void Scorer::add(std::string_view series, const Reading& reading) { parts_->add(series, reading); }

void Scorer::open_output() { parts_->ledger().open_output(); }

bool Scorer::has_output() const { return parts_->ledger().has_sink(); }

void Scorer::flush() { parts_->flush(); }

void Scorer::finish() {
  parts_->flush();
  parts_->finish();
}

}  // namespace anomaly
