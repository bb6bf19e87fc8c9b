#include <atomic>
#include <hoststream/feed.hpp>

#include "common/launcher.cuh"
#include "rounds.hpp"

namespace soak {
namespace {

using app::u32;
using app::u64;
using hoststream::Message;

struct Question {
  u32 name;
  u32 checksum;
};

/// From 8 to 96 bytes that follow from a question.
struct Answer {
  HOSTSTREAM_HOST_DEVICE explicit Answer(Question question)
      : bytes(sizeof question + question.checksum % 89) {
    words[0] = question.name;
    for (u32 i = 1; i < 24; ++i) words[i] = question.checksum + i;
  }
  u32 words[24];
  u32 bytes;
};

struct Relay {
  static constexpr u32 tile = 1024;
  struct Shared {
    Question questions[tile];
  };
  hoststream::Reader<Question> in;
  hoststream::Writer<Message> out;
  u32 most;

  template <class Block>
  HOSTSTREAM_HOST_DEVICE void operator()(const Block& block, app::Worker me, Shared& shared) const {
    const auto partition = in.partition(me.index / block.size());
    while (const auto got = partition.read(block, shared.questions, most)) {
      for (u32 i = block.thread_rank(); i < got.count; i += block.size()) {
        const Answer answer(shared.questions[i]);
        out.push({answer.words, answer.bytes});
      }
    }
  }
};

}  // namespace

Outcome relay_round(hoststream::Backend backend, std::mt19937& random) {
  const auto salt = static_cast<u32>(random());
  const u32 partitions = 1 + random() % 4;
  const u32 total = backend == hoststream::Backend::cuda ? 1 << 20 : 1 << 14;
  std::vector<std::atomic<unsigned char>> answered(total);
  std::atomic<u64> wrong{0};

  hoststream::Channel<Message> answers(
      {.mode = random() % 4 == 0 ? hoststream::Mode::batch : hoststream::Mode::zerocopy,
       .backend = backend,
       .capacity_bytes = std::size_t{1} << (16 + random() % 7),
       .partitions = static_cast<int>(partitions)});
  answers.subscribe(
      [&](Message message) {
        u32 name = total;
        if (message.size() >= sizeof name) std::memcpy(&name, message.data(), sizeof name);
        const Answer right({name, app::mix(name, salt)});
        const bool whole = name < total && message.size() == right.bytes &&
                           std::memcmp(message.data(), right.words, right.bytes) == 0;
        if (!whole || answered[name]++ != 0) ++wrong;
      },
      {.concurrent = true});
  hoststream::Feed<Question> questions(answers,
                                       {.capacity_bytes = std::size_t{1} << (12 + random() % 9),
                                        .partitions = static_cast<int>(partitions)});

  app::Launcher launcher(backend);
  app::Grid grid = launcher.grid_for<Relay>(1, static_cast<int>(partitions));
  grid.blocks = partitions;
  launcher.launch(grid, Relay{questions.reader(), answers.writer(), Relay::tile >> random() % 4});
  std::vector<Question> piece;
  for (u32 name = 0; name < total; piece.clear()) {
    // A record that is written alone can travel with the head.
    const u32 end = std::min<u32>(total, name + 1 + (random() % 64 == 0 ? random() % 3000 : 0));
    for (; name < end; ++name) piece.push_back({name, app::mix(name, salt)});
    questions.write(piece, static_cast<int>(random() % partitions));
  }
  questions.close();
  questions.finish(launcher.streams());
  return {total, wrong + std::count(answered.begin(), answered.end(), 0)};
}

}  // namespace soak
