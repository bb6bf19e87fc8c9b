#include <ranges>
#include <span>

#include "support/samples.cuh"

using hoststream::Message;

static_assert(std::ranges::forward_range<Records<Message>>);
static_assert(std::convertible_to<const Message&, std::span<const char>>);

namespace {

/// The bytes of a message follow from its sender and its number, which it names if it has room.
class Letters {
 public:
  Letters(Grid grid, u32 longest) : longest_(longest), senders_(grid.size()) {}

  HOSTSTREAM_HOST_DEVICE u32 size_of(u32 sender, u32 number) const {
    return number % 8 == 0 ? longest_ : mix(sender, number) % (longest_ + 1) >> number % 8;
  }
  HOSTSTREAM_HOST_DEVICE static char byte_of(u32 sender, u32 number, u32 index) {
    if (index < 8) return static_cast<char>((index < 4 ? sender : number) >> index % 4 * 8);
    return static_cast<char>(mix(sender + number, index));
  }

  [[nodiscard]] u64 expected_digest(u32 each) const {
    u64 sum = 0;
    for (u32 sender = 0; sender < senders_; ++sender) {
      for (u32 number = 0; number < each; ++number) {
        std::string text(size_of(sender, number), '\0');
        for (u32 i = 0; i < text.size(); ++i) text[i] = byte_of(sender, number, i);
        sum += digest({text.data(), text.size()});
      }
    }
    return sum;
  }
  static u64 digest(Message message) {
    return std::hash<std::string_view>()({message.data(), message.size()});
  }

 private:
  u32 longest_;
  u32 senders_;
};

class Inbox {
 public:
  explicit Inbox(Grid grid) : next_(grid.size()) {}

  void see(Message message) {
    ++count;
    digest += Letters::digest(message);
    wrong += reinterpret_cast<std::uintptr_t>(message.data()) % 16;
    if (message.size() < 8) return;
    u32 name[2];
    std::memcpy(name, message.data(), sizeof name);
    wrong += name[1] < next_.at(name[0]) ? 1 : 0;
    next_[name[0]] = name[1] + 1;
  }

  u64 count = 0;
  u64 digest = 0;
  u64 wrong = 0;

 private:
  std::vector<u32> next_;
};

constexpr u32 longest_own = 200;

/// Each thread sends `each` messages from its own memory.
struct Send {
  Writer<Message> out;
  Letters letters;
  Answers answers;
  u32 each;

  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    Answers::Counts counts;
    alignas(16) char text[longest_own + 3];
    for (u32 number = 0; number < each; ++number) {
      char* start = text + number % 3;
      const u32 size = letters.size_of(t.index, number);
      for (u32 i = 0; i < size; ++i) start[i] = Letters::byte_of(t.index, number, i);
      if (!counts.add(out.push({start, size}))) break;
    }
    answers.set(t, counts);
  }
};

}  // namespace

TEST_SUITE_BEGIN("messages");

TEST_CASE("messages of any length arrive in one piece, across the ring's end too") {
  const Grid grid = scaled(Grid{3, 50}, Grid{2, 2});
  const u32 each = scaled(40, 500);
  for (const std::size_t capacity : {256, 1024, 1 << 20}) {
    CAPTURE(capacity);
    Producers producers;
    Inbox inbox(grid);
    const Letters letters(grid, longest_own);
    auto channel = hoststream::detail::Access::starting_at<Channel<Message>>(
        {.cursor = ~0ULL - 777}, under_test({.capacity_bytes = capacity, .partitions = 2}));
    std::array<u64, 2> sequences{};
    channel.subscribe([&](Message message) { inbox.see(message); });
    channel.subscribe_batches([&](Records<Message> messages) {
      inbox.wrong += messages.sequence() != sequences.at(messages.partition()) ? 1 : 0;
      sequences.at(messages.partition()) += std::ranges::distance(messages.begin(), messages.end());
    });
    producers.launch(grid, Send{channel.writer(), letters, Answers(grid), each});
    CHECK(producers.finish(channel) == Stats{.delivered = u64{each} * grid.size()});
    CHECK(inbox.count == sequences[0] + sequences[1]);
    CHECK(inbox.digest == letters.expected_digest(each));
    CHECK(inbox.wrong == 0);
  }
}

TEST_CASE("a block sends messages up to the longest, and they can be pulled") {
  const Grid blocks{2, 1};
  const u32 each = light_run() ? 3 : 20;
  for (const std::size_t capacity : {16, 4096, 128 << 10}) {
    CAPTURE(capacity);
    Producers producers;
    Inbox inbox(blocks);
    Channel<Message> channel(under_test({.capacity_bytes = capacity}));
    const auto out = channel.writer();
    CHECK(out.max_size() == std::min<std::size_t>(capacity - 16, 65536));
    const Letters letters(blocks, out.max_size());
    constexpr std::size_t room = Message::max_size + 16;
    char* texts = mapped<char>(blocks.size() * room);
    producers.launch(
        Grid{blocks.size(), scaled(70U, 3U)}, BODY {
          const u32 sender = t.index / t.size();
          for (u32 number = 0; number < each; ++number) {
            char* text = texts + sender * room + number % 3;
            const u32 size = letters.size_of(sender, number);
            for (u32 i = t.rank; i < size; i += t.size())
              text[i] = Letters::byte_of(sender, number, i);
            out.push(t, {text, size});
          }
        });
    producers.close(channel);
    while (const auto lease = channel.receive()) {
      for (const Message message : lease) inbox.see(message);
    }
    CHECK(producers.finish(channel) == Stats{.delivered = u64{each} * blocks.size()});
    CHECK(inbox.digest == letters.expected_digest(each));
    CHECK(inbox.wrong == 0);
  }
}

TEST_CASE("dropped and discarded messages count as one each") {
  const Grid grid = scaled(Grid{2, 40}, Grid{2, 2});
  Producers producers;
  const Answers answers(grid);
  Channel<Message> channel(under_test({.capacity_bytes = 4096, .overflow = Overflow::drop}));
  producers.launch(grid, Send{channel.writer(), Letters(grid, longest_own), answers, 100});
  producers.wait();
  channel.cancel();
  const Stats stats = producers.finish(channel);
  answers.check_against(stats);
  CHECK(stats.dropped == answers.total().dropped);
  CHECK(stats.dropped > 0);
  CHECK(stats.discarded > 0);
}

TEST_CASE("a message that is too long is refused and reported, and the others arrive") {
  Producers producers;
  Channel<Message> channel(under_test({.capacity_bytes = 64}));
  std::vector<std::string> seen;
  channel.subscribe([&](Message message) { seen.emplace_back(message.begin(), message.end()); });
  const auto out = channel.writer();
  auto* result = mapped<PushResult>();
  producers.launch(
      Grid{}, BODY {
        const char text[49] = "first and last";
        out.push({text, 5});
        *result = out.push({text, sizeof text});
        out.push({nullptr, 0});
        out.push({text + 10, 4});
      });
  CHECK_SAYS(thrown<std::length_error>([&] { producers.finish(channel); }),
             "49 bytes was dropped; this channel takes 48");
  CHECK(*result == PushResult::too_long);
  CHECK(seen == std::vector<std::string>{"first", "", "last"});
  CHECK(channel.stats() == Stats{.delivered = 3, .dropped = 1, .failed = true});
}

TEST_CASE("a callback that throws leaves the rest of the messages counted") {
  Producers producers;
  const Answers answers(Grid{});
  Channel<Message> channel(under_test({.capacity_bytes = 4096}));
  int calls = 0;
  channel.subscribe([&](Message) {
    if (++calls == 30) throw std::range_error("enough");
  });
  producers.launch(Grid{}, Send{channel.writer(), Letters(Grid{}, longest_own), answers, ~0U});
  CHECK_THROWS_AS(producers.finish(channel), std::range_error);
  CHECK(channel.stats().delivered == 29);
  answers.check_against(channel.stats());
}

TEST_SUITE_END();
