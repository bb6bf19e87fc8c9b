// A kernel in which each lane draws its next call, so that lanes meet in every combination.
#pragma once

#include <cooperative_groups.h>

#include "plan.hpp"

namespace random_kernels {

namespace cg = cooperative_groups;
using hoststream::Message;
using hoststream::PushResult;
using hoststream::Reader;
using hoststream::ReadResult;
using hoststream::Writer;

inline constexpr u32 stage_bytes = 256;
using Buffered = hoststream::BufferedWriter<Small, stage_bytes>;

// NOLINTBEGIN(misc-definitions-in-headers): each program includes this once
template <class T>
__device__ __noinline__ PushResult helper_push(Writer<T> out, T record) {
  return out.push(record);
}
__device__ __noinline__ PushResult helper_push_relaxed(Writer<Small> out, Small record) {
  return out.push_relaxed(record);
}
__device__ __noinline__ PushResult helper_stage(Buffered& out, Small record) {
  return out.push(record);
}
__device__ __noinline__ ReadResult helper_try_read(Reader<u32> in, u32& value) {
  return in.try_read(value);
}
__device__ __noinline__ bool helper_stop(Writer<Small> out, bool as_group) {
  return as_group ? out.stop_requested(cg::coalesced_threads()) : out.stop_requested();
}

/// The lanes that are here send their leader's message. Each has a copy of it.
__device__ __noinline__ PushResult helper_group_message(Writer<Message> out, u32 source, u32 number,
                                                        bool& leads) {
  const cg::coalesced_group group = cg::coalesced_threads();
  leads = group.thread_rank() == 0;
  source = group.shfl(source, 0);
  number = group.shfl(number, 0);
  const Wide record = Wide::make(source, number);
  return out.push(group, {&record, message_bytes(source, number)});
}

/// The lanes that are here read into their leader's row of `rows`.
__device__ __noinline__ ReadResult helper_group_read(Reader<u32> in, u32 (*rows)[4], bool& leads) {
  const cg::coalesced_group group = cg::coalesced_threads();
  leads = group.thread_rank() == 0;
  return in.read(group, rows[group.shfl(threadIdx.x, 0)], 4);
}

class Lane {
 public:
  __device__ Lane(const Plan& plan, u32 thread)
      : plan_(plan), thread_(thread), answers_(plan.answers[thread]) {}

  /// Takes one step. Returns false if the thread is to leave the kernel.
  __device__ __forceinline__ bool take(Step step, u32 drawn, Buffered& buffered, u32 (*rows)[4]) {
    bool leads = false;
    u32 value = 0;
    switch (step) {
      case Step::push:
        return note(to_first, plan_.first.push(next<Small>(to_first)));
      case Step::push_to_either: {
        const Route route = drawn % 2 == 0 ? to_first : to_second;
        return note(route,
                    (route == to_first ? plan_.first : plan_.second).push(next<Small>(route)));
      }
      case Step::push_in_helper:
        return note(to_first, helper_push(plan_.first, next<Small>(to_first)));
      case Step::push_wide:
        return note(to_wide, plan_.wide.push(next<Wide>(to_wide)));
      case Step::push_wide_in_helper:
        return note(to_wide, helper_push(plan_.wide, next<Wide>(to_wide)));
      case Step::push_relaxed:
        return note(to_first, plan_.first.push_relaxed(next<Small>(to_first)));
      case Step::push_relaxed_to_either: {
        const Route route = drawn % 2 == 0 ? to_first : to_second;
        const Writer<Small>& out = route == to_first ? plan_.first : plan_.second;
        return note(route, out.push_relaxed(next<Small>(route)));
      }
      case Step::push_relaxed_in_helper:
        return note(to_first, helper_push_relaxed(plan_.first, next<Small>(to_first)));
      case Step::push_medium: {
        const auto record = next<Medium>(to_medium);
        return note(to_medium, drawn % 8 == 0 ? helper_push(plan_.medium, record)
                                              : plan_.medium.push_relaxed(record));
      }
      case Step::message: {
        const auto record = next<Wide>(to_messages);
        const u32 bytes = message_bytes(record.words[0], record.words[1]);
        return note(to_messages, plan_.messages.push({&record, bytes}));
      }
      case Step::group_message_in_helper: {
        const PushResult result = helper_group_message(plan_.messages, source(to_messages),
                                                       answers_.ok[to_messages], leads);
        return !leads || note(to_messages, result);
      }
      case Step::stage:
        return note(staged_to_first, buffered.push(next<Small>(staged_to_first)));
      case Step::stage_in_helper:
        return note(staged_to_first, helper_stage(buffered, next<Small>(staged_to_first)));
      case Step::flush:
        buffered.flush();
        return true;
      case Step::read: {
        const ReadResult got = plan_.feed.partition(drawn).read(value);
        if (!got && !got.ended) ++answers_.wrong;
        return note_read(got, &value);
      }
      case Step::try_read_in_helper:
        return note_read(helper_try_read(plan_.feed.partition(drawn), value), &value);
      case Step::group_read_in_helper: {
        const ReadResult got = helper_group_read(plan_.feed, rows, leads);
        return !leads || note_read(got, rows[threadIdx.x]);
      }
      case Step::stop:
        return note_stop(plan_.first.stop_requested());
      case Step::stop_in_helper:
        return note_stop(helper_stop(plan_.first, drawn % 2 == 0));
      case Step::sleep:
        __nanosleep(drawn % 2000);
        return true;
      case Step::leave:
        break;
    }
    return drawn % 8 != 0;
  }

  /// The whole block reads, asks for a stop, and sends a message. Its warps often come in parts.
  __device__ __forceinline__ void meet(const cg::thread_block& block, u32* values, Wide& message) {
    const ReadResult got = plan_.feed.read(block, values, 63);
    if (block.thread_rank() == 0) {
      note_read(got, values);
      message = next<Wide>(to_messages);
    }
    note_stop(plan_.first.stop_requested(block));
    const PushResult result =
        plan_.messages.push(block, {&message, message_bytes(message.words[0], message.words[1])});
    if (block.thread_rank() == 0) note(to_messages, result);
  }

 private:
  __device__ u32 source(Route route) const { return thread_ * routes + route; }
  template <class T>
  __device__ T next(Route route) const {
    return T::make(source(route), answers_.ok[route]);
  }

  __device__ bool note(Route route, PushResult result) {
    if (result == PushResult::cancelled) {
      ++answers_.cancelled[route];
    } else if (answers_.cancelled[route] != 0 || result == PushResult::too_long) {
      ++answers_.wrong;
    } else {
      ++(result == PushResult::ok ? answers_.ok : answers_.dropped)[route];
    }
    return true;
  }

  __device__ bool note_read(ReadResult got, const u32* values) {
    for (u32 i = 0; i < got.count; ++i) {
      u32& least = answers_.least_unread[values[i] % plan_.feed.partitions()];
      if (values[i] < least || values[i] >= plan_.fed) {
        ++answers_.wrong;
      } else {
        least = values[i] + 1;
        atomicAdd(&plan_.times_read[values[i]], 1);
      }
    }
    answers_.stops += got.stopped ? 1 : 0;
    return true;
  }

  __device__ bool note_stop(bool stop) {
    answers_.stops += stop ? 1 : 0;
    return !stop;
  }

  const Plan& plan_;
  u32 thread_;
  Answers& answers_;
};

extern "C" __global__ void take_random_steps(Plan plan) {
  __shared__ hoststream::Stage<Small, stage_bytes> stages[most_threads / 32];
  __shared__ u32 rows[most_threads][4];
  __shared__ Wide message;
  __shared__ u32 values[63];
  const u32 thread = blockIdx.x * blockDim.x + threadIdx.x;
  const cg::thread_block block = cg::this_thread_block();
  if (plan.early_one_in != 0 && mix(plan.seed, thread) % plan.early_one_in == 0) return;

  Buffered buffered = plan.stage_for_each_warp ? Buffered(cg::tiled_partition<32>(block),
                                                          plan.first, stages[threadIdx.x / 32])
                                               : Buffered(block, plan.first, stages[0]);
  Lane lane(plan, thread);
  for (u32 turn = 0; turn < plan.steps; ++turn) {
    const u32 drawn = mix(plan.seed + turn, thread);
    const u32 shared = mix(plan.seed - turn, thread / plan.lanes_alike);
    const Step step = plan.menu[(drawn >> 28 == 0 ? drawn >> 16 : shared) % menu_size];
    if (!lane.take(step, drawn, buffered, rows) && plan.meeting_every == 0) return;
    if (plan.meeting_every != 0 && turn % plan.meeting_every == 0)
      lane.meet(block, values, message);
  }
}
// NOLINTEND(misc-definitions-in-headers)

}  // namespace random_kernels
