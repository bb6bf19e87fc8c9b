#include "memory/feed_storage.hpp"

#include <algorithm>
#include <cstring>

#include "ring/feed_head.hpp"
#include "system/process.hpp"

namespace hoststream::detail {
namespace {

// Device code and other languages rely on these; changing one raises layout_version.
static_assert(sizeof(FeedDescriptor) == 128 && sizeof(FeedCell) == 128);
static_assert(sizeof(FeedWords) == 256 && sizeof(FeedRing) == 64);

FeedCell* cells_after(FeedDescriptor* descriptor) {
  return reinterpret_cast<FeedCell*>(descriptor + 1);
}

FeedRing lay_out(const FeedShape& shape, const Lot& lot, Byte* words, Byte* pinned) {
  return {.channel = nullptr,
          .host = nullptr,
          .cell = cells_after(reinterpret_cast<FeedDescriptor*>(lot.cells.on_device)),
          .words = reinterpret_cast<FeedWords*>(words),
          .data = pinned,
          .data_stride = static_cast<u32>(shape.data_stride()),
          .capacity = shape.capacity,
          .slots = shape.slots,
          .partitions = shape.partitions,
          .fork_depth = fork_depth(),
          .poll_microseconds = 0,
          .for_gpu = lot.for_gpu};
}

}  // namespace

FeedStorage::FeedStorage(const FeedShape& shape, Lot lot)
    : Tenant(std::move(lot.memory)),
      shape_(shape),
      on_device_(reinterpret_cast<FeedDescriptor*>(lot.cells.on_device)),
      host_ring_(lay_out(shape, lot, lot.cells.host, memory().pinned.host())),
      reader_ring_(lay_out(shape, lot, lot.cells.mapped, memory().pinned.mapped())) {}

void FeedStorage::initialize(const Storage& channel, Seconds stall_timeout) {
  host_ring_.host = channel.host_ring().host;
  reader_ring_.host = channel.producer_ring().host;
  reader_ring_.channel = channel.producer_ring().channel;
  reader_ring_.poll_microseconds = channel.producer_ring().poll_microseconds;
  std::memset(image(), 0, shape_.cell_bytes());
  image()->descriptor = {layout_version, feed_kind | shape_.record_bytes,
                         &reader_ring_.host->complaint, reader_ring_};
  upload_cells(on_device_, image(), shape_.cell_bytes(), stall_timeout);
}

u64 FeedStorage::handle() const {
  return reinterpret_cast<u64>(on_device_) | (reader_ring_.for_gpu ? handle_for_gpu : 0);
}

bool FeedStorage::at_rest(Seconds patience) {
  if (!await_copies(Seconds(0))) return false;  // The scratch is still in use.
  if (reached_heads(tail_of)) return true;

  // A reader that takes a lock after the snapshot touches no record: it finds none, or it reads
  // `signals` after the first copy.
  if (!reached_heads(taken_of)) {
    // Until their channel has ended, readers may yet come for the rest.
    if ((load<Scope::system>(host_ring_.host->requests) & cancel_bit) == 0) return false;
    auto* requests = reinterpret_cast<Word*>(image());
    *requests = request_bits;
    queue(0).copy_words(&reader_ring_.channel->signals, requests, sizeof(Word));
  }
  FeedCell* snapshot = cells_after(image());
  queue(0).copy_words(snapshot, reader_ring_.cell, sizeof(FeedCell) * shape_.partitions);
  mark_copies();
  return await_copies(patience) &&
         std::none_of(snapshot, snapshot + shape_.partitions,
                      [](const FeedCell& cell) { return cell.lock != 0; });
}

bool FeedStorage::reached_heads(u64 (*count_of)(const FeedWords&)) const {
  return std::all_of(
      host_ring_.words, host_ring_.words + shape_.partitions,
      [&](const FeedWords& words) { return count_of(words) == head_of(words).written(); });
}

FeedDescriptor* FeedStorage::image() const {
  return reinterpret_cast<FeedDescriptor*>(memory().pinned.host() + shape_.data_bytes());
}

}  // namespace hoststream::detail
