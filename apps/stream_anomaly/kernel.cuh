// The resident kernel: each block scores the rows of one partition until the feed or the slice
// ends. All that it must remember lies in `detectors` and `rings`.
#pragma once

#include <hoststream/reader.cuh>
#include <hoststream/writer.cuh>

#include "common/launcher.cuh"
#include "stream_anomaly/detector.hpp"
#include "stream_anomaly/records.hpp"

namespace anomaly {

struct ScoreRows {
  using u32 = app::u32;

  /// The most rows that a block takes at a time.
  static constexpr u32 tile = 1024;
  static_assert(tile < far_back);

  struct Shared {
    Row rows[tile];
    std::uint16_t next[tile];  ///< The same series' next row in the tile, or 0.
    Standing standings[tile];
    hoststream::Stage<Score> stage;
  };

  hoststream::Reader<Row> in;
  hoststream::Writer<Score> out;
  Detector* detectors;  ///< One for each series, set up by its first row.
  Moments* rings;
  WindowShape window;
  double threshold;

  template <class Block>
  HOSTSTREAM_HOST_DEVICE void operator()(const Block& block, app::Worker me, Shared& shared) const {
    const auto partition = in.partition(me.index / block.size());
    const u32 first = block.thread_rank();
    const u32 stride = block.size();
    while (const auto got = partition.read(block, shared.rows, tile)) {
      const u32 count = got.count;
      for (u32 i = first; i < count; i += stride) shared.next[i] = 0;
      block.sync();
      for (u32 i = first; i < count; i += stride) {
        if (!leads(shared.rows[i], i)) shared.next[i - shared.rows[i].back] = i;
      }
      block.sync();
      for (u32 i = first; i < count; i += stride) {
        if (leads(shared.rows[i], i)) follow_series(shared, i);
      }
      block.sync();
      for (u32 i = first; i < count; i += stride) {
        shared.rows[i].value = shared.standings[i].score();
      }
      block.sync();
      if (first == 0) answer(shared, count);
    }
  }

  /// Whether this is its series' first row in the tile.
  HOSTSTREAM_HOST_DEVICE static bool leads(const Row& row, u32 index) {
    return row.back == 0 || row.back > index;
  }

  /// One thread takes a series through the tile, so its rows stay in order.
  HOSTSTREAM_HOST_DEVICE void follow_series(Shared& shared, u32 index) const {
    const std::size_t series = shared.rows[index].series;
    Moments* const ring = rings + series * window.pieces();
    Detector detector{};
    if (shared.rows[index].back != 0) detector = detectors[series];
    do {
      shared.standings[index] = detector.observe(shared.rows[index].value, window, ring);
      index = shared.next[index];
    } while (index != 0);
    detectors[series] = detector;
  }

  /// Sends the scores, which have replaced the values. One thread does, so that the answer that
  /// closes a batch comes after the others. Leaving publishes them, before the next read waits.
  HOSTSTREAM_HOST_DEVICE void answer(Shared& shared, u32 count) const {
    hoststream::BufferedWriter buffered(hoststream::SingleThread{}, out, shared.stage);
    for (u32 i = 0; i < count; ++i) {
      const Row row = shared.rows[i];
      const Score score{row.value, row.ticket, row.value >= threshold, row.closes_batch != 0};
      if (score.wanted || score.closes_batch) buffered.push(score);
    }
  }
};

}  // namespace anomaly
