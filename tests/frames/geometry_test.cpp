#include "frames/geometry.hpp"

#include <hoststream/frames.hpp>
#include <span>

#include "support/setup.hpp"

using namespace hoststream::frames;
using hoststream::detail::format_of;
using hoststream::detail::plan_copy;
using hoststream::detail::TexelFormat;

namespace {

struct Pair {
  short x;
  short y;
};
static_assert(format_of<std::uint8_t>().channels == 1 &&
              format_of<float>().number == TexelFormat::floating);
static_assert(format_of<Pair>().channels == 2 &&
              format_of<Pair>().number == TexelFormat::signed_integer);
static_assert(format_of<std::array<std::uint16_t, 4>>().bytes() == 8);

template <class T = float>
std::string texture_refusal(Extent extent, const TextureOptions& options = {}) {
  return thrown<std::invalid_argument>([&] { Texture<T>(extent, options); });
}

template <class To, class From>
std::string copy_refusal(To&& to, From&& from) {
  return thrown<std::invalid_argument>([&] { hoststream::frames::copy(to, from, nullptr); });
}

}  // namespace

TEST_SUITE_BEGIN("geometry");

TEST_CASE("a view finds its elements across padded rows and slices") {
  std::array<std::uint16_t, 24> memory{};
  const View dense{memory.data(), {3, 2, 2}};
  const View padded{memory.data(), {3, 2, 2}, 10};
  CHECK(dense.extent.size() == 12);
  CHECK(&dense(2, 1, 1) == &memory[11]);
  CHECK(&padded(2, 1, 1) == &memory[17]);
  const View<const std::uint16_t> read_only = padded;
  CHECK(read_only.row(1) == &memory[5]);
  CHECK(Extent(4, 3) != Extent(4, 3, 1));
}

TEST_CASE("a copy spans whole pitches but for its last row") {
  float element = 0;
  const auto plan = plan_copy({.data = &element, .extent = Extent(5, 3, 2), .pitch_bytes = 32},
                              {.data = &element}, 4);
  CHECK(plan.to.bytes == 5 * 32 + 20);
  CHECK(plan.from.pitch == 20);
  CHECK(plan.from.bytes == 120);
  CHECK_NOTHROW(check_room("source", plan, plan.from, 120));
  CHECK(thrown<std::invalid_argument>([&] { check_room("source", plan, plan.from, 30); }) ==
        "hoststream: the source has 30 bytes up to the end of its allocation, but 5 x 3 x 2 "
        "elements of 4 "
        "bytes need 120. Was it allocated without sizeof?");
}

TEST_CASE("a copy whose sizes disagree is refused with both") {
  std::vector<float> twelve(12);
  const std::vector<float> eleven(11);
  float* data = twelve.data();
  CHECK_SAYS(copy_refusal(View{data, {4, 3}}, View{data, {3, 4}}), "3 x 4 elements to 4 x 3");
  CHECK_SAYS(copy_refusal(View{data, {4, 3}}, eleven),
             "source has 11 elements, but the other side has 12");
  CHECK_SAYS(copy_refusal(std::span(twelve), eleven),
             "destination has 12 elements, but the other side has 11");
  CHECK_SAYS(copy_refusal(View{data, {4, 3}, 4}, twelve),
             "destination is 4, but a row of 4 elements has 16");
  CHECK_SAYS(copy_refusal(View{data, {-4, -3}}, twelve), "no negative");
  CHECK_SAYS(copy_refusal(View{data, {1LL << 40, 1LL << 40}}, data), "larger than any memory");
  CHECK_SAYS(copy_refusal(View{data, {1, 3}, SIZE_MAX}, data), "larger than any memory");
  CHECK_SAYS(copy_refusal(twelve, View<float>{nullptr, {4, 3}}), "source of a copy is null");
  CHECK_SAYS(copy_refusal(data, data), "has no size");
  CHECK(copy_refusal(View<float>{nullptr, {0, 3}}, std::vector<float>()) == "nothing was thrown");
}

TEST_CASE("a texture or a queue that cannot be is refused with the way out") {
  CHECK_SAYS(texture_refusal({0, 4}), "0 x 4; allowed: 1 or more");
  CHECK_SAYS(texture_refusal({4, 4, -1}), "4 x 4 x -1");
  CHECK_SAYS(texture_refusal({1LL << 40, 1LL << 40}), "larger than any memory");
  CHECK_SAYS(texture_refusal({4, 4, 1}, {.storage = Storage::pitched}), "use Storage::array");
  CHECK_SAYS(texture_refusal<std::uint8_t>({4, 4}, {.read = Read::as_stored}), "Filter::point");
  const auto queue_refusal = [](const QueueOptions& options) {
    return thrown<std::invalid_argument>([&] { FrameQueue<float>({4, 4}, options); });
  };
  CHECK_SAYS(queue_refusal({.slots = 1}), "slots is 1; allowed: 2 to 64");
  CHECK_SAYS(queue_refusal({.history = -1}), "history is -1");
}

TEST_CASE("without a GPU, frames say why") {
  if (on_cuda() || !in_own_process({"CUDA_VISIBLE_DEVICES="})) return;
  std::vector<float> some(4);
  CHECK_THROWS_AS(Texture<float>({4, 4}), hoststream::Error);
  CHECK_THROWS_AS(FrameQueue<float>({4, 4}), hoststream::Error);
  CHECK_THROWS_AS(hoststream::frames::copy(some, std::vector<float>(4), nullptr),
                  hoststream::Error);
}

TEST_SUITE_END();
