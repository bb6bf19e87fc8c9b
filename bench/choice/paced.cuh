// The kernel of every trial. It produces records by the clock, and does other work in between; how
// much of that gets done shows what the records have cost it.
#pragma once

#include "choice/choice.hpp"
#include "common/clock.cuh"
#include "workload.cuh"

namespace bench::choice {

/// Its first word has the low bits of the time at which it was made. That can be well after it was
/// due, since a busy multiprocessor keeps some of its warps waiting.
template <u32 Bytes>
struct alignas(Bytes % 16 == 0  ? 16
               : Bytes % 8 == 0 ? 8
                                : 4) Stamped {
  u32 words[Bytes / 4];
};

/// All times are by the producers' clock.
struct Schedule {
  u64 start = 0;
  double interval = 0;  ///< Between two turns.
  u32 lanes = 0;
  u64 first_turn = 0;
  u64 end_turn = 0;
  u64 work_until = 0;
  u64 deadline = 0;  ///< A kernel that is behind gives up then.

  [[nodiscard]] HOSTSTREAM_HOST_DEVICE u64 due(u64 turn) const {
    return start + static_cast<u64>(static_cast<double>(turn) * interval);
  }
};

/// What one thread has done, over all its launches.
struct Effort {
  u64 records;
  u64 steps;
  u32 sum;    ///< Of its records' words.
  u32 state;  ///< Keeps the compiler from dropping the work.
};

struct Job {
  static constexpr u32 table_words = 16384;  // 64 KiB, which stays in the L1 cache.
  static constexpr int blocks_each = 4;

  Schedule schedule;
  const u32* table;  ///< All zeros, so that a warp stays on one row.
  Effort* efforts;

  /// Calls `emit(index, record)` for each record of this thread's turns.
  template <class R, class Block, class Emit>
  HOSTSTREAM_HOST_DEVICE void run(const Block& block, app::Worker me, Emit emit) const {
    const u32 width = block.size() < 32 ? block.size() : 32;
    const u32 lane = block.thread_rank() % width;
    const u32 blocks = me.count / block.size();
    // Successive turns go to different blocks, and so to different partitions.
    u64 turn = schedule.first_turn + block.thread_rank() / width * blocks + me.index / block.size();
    Effort effort = efforts[me.index];
    while (app::producer_time() < schedule.start) {
    }
    block.sync();
    for (;; turn += me.count / width) {
      const bool more = turn < schedule.end_turn;
      const u64 until = more ? schedule.due(turn) : schedule.work_until;
      u64 time = app::producer_time();
      for (; time < until; time = app::producer_time()) work(effort, lane);
      if (!more || time > schedule.deadline) break;
      for (u32 place = lane; place < schedule.lanes; place += width) {
        R record;
        u32 word = static_cast<u32>(time);
        for (u32& each : record.words) effort.sum += each = word++;
        ++effort.records;
        emit((turn - schedule.first_turn) * schedule.lanes + place, record);
      }
    }
    efforts[me.index] = effort;
  }

  /// A chain of lookups, each of which reads one line for the whole warp.
  HOSTSTREAM_HOST_DEVICE void work(Effort& effort, u32 lane) const {
    u32 row = static_cast<u32>(++effort.steps);
    for (u32 i = 0; i < 4; ++i) {
      row = app::mix(row + table[(row >> 16) % (table_words / 32) * 32 + lane], i);
    }
    effort.state += row;
  }
};

/// Stores the records in device memory, going round if there are more than `mask` + 1.
template <class R>
struct Store {
  struct Shared {};
  static constexpr int blocks_to_fit = Job::blocks_each;
  Job job;
  R* records;
  u64 mask;

  template <class Block>
  HOSTSTREAM_HOST_DEVICE void operator()(const Block& block, app::Worker me,
                                         Shared& /*shared*/) const {
    job.run<R>(block, me, [&](u64 index, const R& record) { records[index & mask] = record; });
  }
};

/// The bytes of a stage for such records.
constexpr u32 stage_bytes(u32 record_bytes) { return record_bytes <= 1024 ? 4096 : 16384; }

template <class R, Way How>
struct Publish {
  struct Nothing {};
  using Shared = std::conditional_t<How == Way::buffered,
                                    hoststream::Stage<R, stage_bytes(sizeof(R))>, Nothing>;
  static constexpr int blocks_to_fit = Job::blocks_each;
  Job job;
  hoststream::Writer<R> out;

  template <class Block>
  HOSTSTREAM_HOST_DEVICE void operator()(const Block& block, app::Worker me,
                                         [[maybe_unused]] Shared& stage) const {
    if constexpr (How == Way::buffered) {
      hoststream::BufferedWriter buffered(block, out, stage);
      job.run<R>(block, me, [&](u64 /*index*/, const R& record) { buffered.push(record); });
    } else if constexpr (How == Way::relaxed) {
      job.run<R>(block, me, [&](u64 /*index*/, const R& record) { out.push_relaxed(record); });
    } else {
      job.run<R>(block, me, [&](u64 /*index*/, const R& record) { out.push(record); });
    }
  }
};

}  // namespace bench::choice
