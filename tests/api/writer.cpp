// Writer, BufferedWriter and messages, on the CPU backend.
#include <hoststream/channel.hpp>
#include <hoststream/writer.cuh>
#include <span>
#include <string>

#include "check.hpp"

namespace {

using namespace hoststream;

static_assert(std::is_trivially_copyable_v<Writer<int>>);
static_assert(std::is_trivially_default_constructible_v<Stage<int>>, "as __shared__ needs");
static_assert(Stage<int>::capacity == 1024 && Stage<int, 100>::capacity == 16);
static_assert(Message::max_size == 65536 && std::is_same_v<Message::Size, std::size_t>);
static_assert(Message().empty() && std::ranges::contiguous_range<Message>);
static_assert(std::ranges::forward_range<Records<Message>> &&
              std::ranges::forward_range<Lease<Message>>);

using Iterator = Records<Message>::Iterator;
static_assert(std::is_same_v<Iterator::value_type, Message>);
static_assert(std::is_same_v<Iterator::difference_type, std::ptrdiff_t>);
static_assert(std::derived_from<Iterator::iterator_concept, std::forward_iterator_tag>);
static_assert(std::derived_from<Iterator::iterator_category, std::input_iterator_tag>);

void writers_push_directly_by_handle_and_through_a_stage() {
  CHECK(Writer<int>().push(0) == PushResult::cancelled && Writer<int>().stop_requested());
  std::vector<int> seen;
  Channel<int> channel({.backend = Backend::cpu});
  channel.subscribe([&](int value) { seen.push_back(value); });
  const Writer<int> out = channel.writer();
  HAS_TYPE(out.handle(), unsigned long long);
  CHECK(out.push(1) == PushResult::ok && Writer<int>(out.handle()).push(2) == PushResult::ok);
  CHECK(!out.stop_requested() && !out.stop_requested(SingleThread{}));
  {
    Stage<int> stage;
    BufferedWriter buffered(SingleThread{}, out, stage);
    HAS_TYPE(buffered, BufferedWriter<int, 4096>);
    CHECK(buffered.push(3) == PushResult::ok);
    buffered.flush();
    channel.drain();
    CHECK(seen == std::vector{1, 2, 3});
    buffered.push(4);
  }
  channel.finish();
  CHECK(seen == std::vector{1, 2, 3, 4});
}

void records_have_one_to_4096_bytes() {
  struct Page {
    char bytes[4096];
  };
  CHECK(Channel<char>({.backend = Backend::cpu}).writer().push('x') == PushResult::ok);
  CHECK(Channel<Page>({.backend = Backend::cpu}).writer().push({}) == PushResult::ok);
}

void messages_arrive_whole() {
  using Texts = std::vector<std::string>;
  Texts singly;
  Texts batched;
  Channel<Message> channel({.backend = Backend::cpu});
  channel.subscribe([&](Message message) {
    const std::span<const char> span = message;
    CHECK(span.data() == message.data() && span.size() == message.size());
    singly.emplace_back(message.begin(), message.end());
  });
  channel.subscribe_batches([&](Records<Message> messages) {
    CHECK(!messages.empty() && messages.partition() == 0 && messages.sequence() == batched.size());
    Iterator next = messages.begin();
    for (std::size_t left = messages.size(); left != 0; --left) {
      const Message message = *next++;
      batched.emplace_back(message.data(), message.size());
    }
    CHECK(next == messages.end());
  });
  const Writer<Message> out = channel.writer();
  CHECK(out.max_size() == Message::max_size && channel.capacity() == (4 << 20) / 16);
  CHECK(out.push({"one", 3}) == PushResult::ok && out.push({"", 0}) == PushResult::ok);
  CHECK(out.push(SingleThread{}, {"three", 5}) == PushResult::ok);
  CHECK(channel.finish().delivered == 3);
  CHECK(singly == Texts{"one", "", "three"} && batched == singly);
}

void a_long_message_is_dropped_and_reported() {
  Channel<Message> channel({.backend = Backend::cpu, .capacity_bytes = 1024});
  channel.subscribe([](Message) {});
  const char text[1024] = {};
  CHECK(channel.writer().max_size() == 1008);
  CHECK(channel.writer().push({text, 1009}) == PushResult::too_long);
  CHECK_THROWS(std::length_error, channel.finish());
  CHECK(channel.stats().dropped == 1);
}

const bool added =
    api::add({"writer",
              {writers_push_directly_by_handle_and_through_a_stage, records_have_one_to_4096_bytes,
               messages_arrive_whole, a_long_message_is_dropped_and_reported}});

}  // namespace
