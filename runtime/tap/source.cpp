// A small buffer has arrived once it is committed. A large one is still on the device then. The
// copy engine fetches it, or, if that is held up, a kernel that waits for room moves it.
#include "tap/source.hpp"

#include "tap/fetcher.hpp"
#include "tap/gathering.hpp"

namespace hoststream::detail::tap {
namespace {

/// A copy that takes longer than this is held up. The rate is a tenth of a fast link's.
Seconds patience_for(u32 bytes) { return Seconds(0.005 + bytes / 5e9); }

class Arrivals final : public TapSource {
 public:
  Arrivals(Core& core, const Rings& rings, CopyQueue& queue, Partition& partition,
           AroundCopy around_copy)
      : lifecycle_(core.lifecycle()),
        rings_(rings),
        partition_(partition),
        copies_may_block_(core.device().is_gpu() || around_copy),
        fetcher_(core, queue, partition.bell, std::move(around_copy)) {}

  bool advance() override {
    const bool failed = fetcher_.failed();  // Before we look at what it has fetched.
    bool worked = gather();
    while (!on_device_.empty() && arrive(on_device_.front())) {
      on_device_.pop_front();
      add_to(partition_.beats, 1);
      worked = true;
    }
    dry_ = failed;
    partition_.copying.store(!on_device_.empty() && !dry_, std::memory_order_relaxed);
    return worked;
  }

  /// Unless it gathers, each run is one buffer, so that its room comes back as soon as its consumer
  /// is done with it.
  Run next_run(Cursor from, u32 /*enough*/) override {
    const Ring& ring = rings_.ring;
    u32 enough = 1;
    if (gathers && arrived() != from) {
      const u32 much = ring.capacity / 8;
      const bool urgent = position(arrived()) - position(from) >= much || partition_.drains != 0 ||
                          lifecycle_.reached(Phase::closed) || producer_blocked(ring);
      if (gathering_.holds(ticket(arrived()) - ticket(from), urgent, age_.elapsed())) return {from};
      enough = std::min(much, ring.capacity - ring.offset(position(from)));
    }
    Run run = read_run(ring, from, enough, arrived());
    // Gathering stops short of a misplaced word, so that run has not looked at it.
    if (run.end == from) run.misplaced = read_run(ring, from, 1).misplaced;
    return run;
  }

  void skip_to(Cursor cursor) override { gathered_ = cursor; }
  [[nodiscard]] bool dry_at(Cursor read) const override {
    return dry_ && !on_device_.empty() && read == arrived();
  }
  [[nodiscard]] bool idle() const override { return on_device_.empty(); }
  void stop() noexcept override { fetcher_.stop(); }

 private:
  /// A large buffer that has not arrived.
  struct Large {
    Cursor start;
    u32 units;
    u64 number;
  };

  [[nodiscard]] Cursor arrived() const {
    return on_device_.empty() ? gathered_ : on_device_.front().start;
  }

  /// Looks at each new claim, and starts to fetch the large ones.
  bool gather() {
    const Cursor before = gathered_;
    for (Run claim; (claim = read_run(rings_.ring, gathered_, 1)).end != gathered_;) {
      const u32 bytes = rings_.header_at(position(gathered_)).bytes;
      if (bytes > largest_small_buffer) {
        const u64 place = rings_.place_of(position(gathered_)) + header_bytes;
        if (!fetcher_.busy()) since_progress_.restart();
        on_device_.push_back({gathered_, claim.count, ++numbered_});
        fetcher_.add({numbered_, rings_.ring.data + rings_.span() + place,
                      rings_.device_data + place, bytes});
      }
      gathered_ = claim.end;
      add_to(buffers_seen, 1);
    }
    return gathered_ != before;
  }

  /// True if the oldest large buffer is now on the host. Its header then says where.
  bool arrive(const Large& oldest) {
    BufferHeader& header = rings_.header_at(position(oldest.start));
    MoveWords& words = rings_.moves();
    const Move move =
        Move::of(ticket(oldest.start), rings_.ring.offset(position(oldest.start)), oldest.units);
    const u64 fetched = fetcher_.fetched();
    if (std::exchange(last_fetched_, fetched) != fetched) since_progress_.restart();

    if (fetched >= oldest.number) {
      header.distance += rings_.span();
    } else if (asking_ && load<Scope::system, Order::acquire>(words.moved) == move.bits) {
      // A copy that has been started cannot be taken back. It may come at any time, but it writes
      // only to the landing ring, and before any later copy does.
      fetcher_.withdraw(oldest.number);
    } else {
      if (!asking_ && copies_may_block_ && since_progress_.elapsed() > patience_for(header.bytes)) {
        asking_ = true;
        store<Scope::system, Order::release>(words.wanted, move.bits);
      }
      return false;
    }
    // This precedes the release of the buffer's room: see `move_if_asked`.
    if (std::exchange(asking_, false)) store<Scope::system>(words.wanted, u64{0});
    return true;
  }

  const Lifecycle& lifecycle_;
  Rings rings_;
  Partition& partition_;
  bool copies_may_block_;
  Cursor gathered_ = partition_.read;
  std::deque<Large> on_device_;
  u64 numbered_ = 0;
  u64 last_fetched_ = 0;
  Stopwatch since_progress_;  // It goes on across moves, so that only the first has to wait.
  bool asking_ = false;
  bool dry_ = false;
  Stopwatch age_;
  Gathering gathering_;
  Fetcher fetcher_;
};

}  // namespace

std::unique_ptr<TapSource> make_tap_source(Core& core, const Rings& rings, CopyQueue& queue,
                                           Partition& partition, AroundCopy around_copy) {
  return std::make_unique<Arrivals>(core, rings, queue, partition, std::move(around_copy));
}

}  // namespace hoststream::detail::tap
