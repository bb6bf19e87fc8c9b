// The plain values: enumerators, defaults, the order of fields, errors and views.
#include <hoststream/device.hpp>
#include <hoststream/feed.hpp>
#include <hoststream/frames.hpp>
#include <hoststream/version.hpp>

#include "check.hpp"

namespace {

using namespace std::chrono_literals;
namespace hs = hoststream;
namespace frames = hoststream::frames;

/// Users' records may hold these, so their size counts too.
template <class... Enum>
constexpr bool count_from_zero(Enum... values) {
  int next = 0;
  return ((sizeof values == 1 && static_cast<int>(values) == next++) && ...);
}

static_assert(count_from_zero(hs::Mode::zerocopy, hs::Mode::batch));
static_assert(count_from_zero(hs::Backend::cuda, hs::Backend::cpu));
static_assert(count_from_zero(hs::Overflow::block, hs::Overflow::drop));
static_assert(count_from_zero(hs::Wait::adaptive, hs::Wait::spin));
static_assert(count_from_zero(hs::PushResult::ok, hs::PushResult::dropped,
                              hs::PushResult::cancelled, hs::PushResult::too_long));
static_assert(count_from_zero(hs::StallCause::callback, hs::StallCause::lease,
                              hs::StallCause::no_consumer, hs::StallCause::copy,
                              hs::StallCause::producer, hs::StallCause::reader,
                              hs::StallCause::reservation, hs::StallCause::open_feed));
static_assert(count_from_zero(frames::Storage::array, frames::Storage::pitched));
static_assert(count_from_zero(frames::Filter::point, frames::Filter::linear));
static_assert(count_from_zero(frames::Read::as_float, frames::Read::as_stored));
static_assert(count_from_zero(frames::Edge::clamp, frames::Edge::zero));

static_assert(std::is_same_v<hs::Seconds, std::chrono::duration<double>>);
static_assert(hs::forever == hs::Seconds::max());
static_assert(std::string_view(HOSTSTREAM_VERSION).find('.') != std::string_view::npos);

HOSTSTREAM_HOST_DEVICE constexpr bool is_alone(hs::SingleThread group) {
  group.sync();
  return group.size() == 1 && group.thread_rank() == 0 && group.any(true) && !group.any(false) &&
         group.shfl(7, 0) == 7;
}
static_assert(is_alone({}));

void enumerators_keep_their_names() {
  HAS_TYPE(hs::to_string(hs::Mode::batch), std::string_view);
  CHECK(to_string(hs::Mode::zerocopy) == "zerocopy" && to_string(hs::Mode::batch) == "batch");
  CHECK(to_string(hs::Backend::cuda) == "cuda" && to_string(hs::Backend::cpu) == "cpu");
  CHECK(to_string(hs::Overflow::block) == "block" && to_string(hs::Overflow::drop) == "drop");
  CHECK(to_string(hs::Wait::adaptive) == "adaptive" && to_string(hs::Wait::spin) == "spin");
}

void options_keep_their_defaults() {
  const hs::Options channel;
  CHECK(channel.mode == hs::Mode::zerocopy && channel.backend == hs::Backend::cuda);
  CHECK(!channel.device && channel.capacity_bytes == 4 << 20 && channel.partitions == 1);
  CHECK(channel.overflow == hs::Overflow::block && channel.wait == hs::Wait::adaptive);
  CHECK(channel.batch_bytes == 0 && channel.linger == hs::Seconds(100us));
  CHECK(channel.consumer_cpus.empty() && channel.stall_timeout == 2s && !channel.on_stall);
  HAS_TYPE(channel.device, std::optional<int>);
  HAS_TYPE(channel.capacity_bytes, std::size_t);
  HAS_TYPE(channel.consumer_cpus, std::vector<int>);

  const hs::SubscribeOptions subscriber;
  CHECK(!subscriber.concurrent && !subscriber.on_end);

  const hs::FeedOptions feed;
  CHECK(feed.capacity_bytes == 4 << 20 && feed.partitions == 1);
  CHECK(!feed.backend && !feed.device && !feed.stall_timeout && !feed.on_stall);

  const frames::QueueOptions queue;
  CHECK(queue.slots == 2 && queue.history == 0);
  for (const frames::TextureOptions& texture : {frames::TextureOptions{}, queue.texture}) {
    CHECK(texture.storage == frames::Storage::array && texture.filter == frames::Filter::linear);
    CHECK(texture.read == frames::Read::as_float && texture.edge == frames::Edge::clamp);
  }
}

void results_keep_their_order_and_defaults() {
  const hs::Stats stats{.delivered = 0,
                        .dropped = 0,
                        .discarded = 0,
                        .exact = true,
                        .fill = 0,
                        .cancelled = false,
                        .failed = false};
  CHECK(stats == hs::Stats{} && stats != hs::Stats{.dropped = 1});
  HAS_TYPE(stats.delivered, std::uint64_t);
  HAS_TYPE(stats.dropped, std::uint64_t);
  HAS_TYPE(stats.discarded, std::uint64_t);
  HAS_TYPE(stats.fill, double);

  const hs::FeedStats fed{.written = 0, .read = 0};
  CHECK(fed == hs::FeedStats{} && fed != hs::FeedStats{.read = 1});
  HAS_TYPE(fed.written, std::uint64_t);
  HAS_TYPE(fed.read, std::uint64_t);

  const hs::WriteResult result{.count = 0, .timed_out = false, .stopped = false};
  CHECK(result && hs::WriteResult{});
  CHECK(!hs::WriteResult{.timed_out = true} && !hs::WriteResult{.stopped = true});
  HAS_TYPE(result.count, std::size_t);

  const hs::Stall stall{.cause = hs::StallCause::lease,
                        .partition = 1,
                        .duration = 1s,
                        .message = "why",
                        .cancel = [] {}};
  HAS_TYPE(stall.duration, hs::Seconds);
  HAS_TYPE(stall.message, std::string);
  CHECK(stall.cancel && hs::Stall{}.partition == 0);
}

void an_error_is_a_runtime_error_with_a_code() {
  static_assert(std::is_convertible_v<hs::Error*, std::runtime_error*>);
  const hs::Error error("why", 2);
  CHECK(error.what() == std::string("why") && error.cuda_error() == 2);
  CHECK(hs::Error("why").cuda_error() == 0);
}

void a_device_is_described_or_an_error() {
  const hs::DeviceInfo info{.index = 0,
                            .name = "",
                            .compute_capability = 90,
                            .multiprocessors = 1,
                            .driver_version = 13000,
                            .runtime_version = 13000,
                            .pci_address = "",
                            .link = "",
                            .numa_node = std::nullopt,
                            .host_atomics = false,
                            .watchdog = false,
                            .lazy_loading = false,
                            .launches_block = ""};
  HAS_TYPE(info.name, std::string);
  HAS_TYPE(info.numa_node, std::optional<int>);
  HAS_TYPE(info.launches_block, std::string);
  HAS_TYPE(hs::describe_device(), hs::DeviceInfo);
  try {
    CHECK(hs::describe_device(0).multiprocessors > 0);
  } catch (const hs::Error&) {
    CHECK_THROWS(hs::Error, hs::describe_device());
  }
}

void views_address_rows_and_slices() {
  constexpr frames::Extent image{3, 2};
  constexpr frames::Extent volume{3, 2, std::size_t{2}};
  static_assert(image.width == 3 && image.height == 2 && image.depth == 1 && !image.volume);
  static_assert(volume.volume && volume.size() == 12 && frames::Extent{}.size() == 0);
  HAS_TYPE(image.width, std::int64_t);
  CHECK(image == frames::Extent(3, 2) && image != frames::Extent(3, 2, 1));

  int cells[16] = {};
  const frames::View dense{cells, image};
  const frames::View padded{cells, volume, 4 * sizeof(int)};
  CHECK(dense.pitch_bytes == 0 && dense.row(1) == cells + 3 && &dense(2, 1) == cells + 5);
  CHECK(padded.row(1, 1) == cells + 12 && &padded(2, 1, 1) == cells + 14);
  const frames::View<const int> fixed =
      frames::View<int>{.data = cells, .extent = image, .pitch_bytes = 16};
  CHECK(fixed.data == cells && fixed.extent == image && fixed.pitch_bytes == 16);
}

const bool added =
    api::add({"values",
              {enumerators_keep_their_names, options_keep_their_defaults,
               results_keep_their_order_and_defaults, an_error_is_a_runtime_error_with_a_code,
               a_device_is_described_or_an_error, views_address_rows_and_slices}});

}  // namespace
