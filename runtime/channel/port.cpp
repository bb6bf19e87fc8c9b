// A channel from its start to its end: its threads, the choice of its consumer, and `receive`.
#include "channel/port.hpp"

#include <algorithm>
#include <hoststream/detail/device/gate.hpp>
#include <stdexcept>

#include "system/arguments.hpp"

namespace hoststream::detail {
namespace {

std::unique_ptr<Source> make_source(Core& core, const ChannelConfig& config,
                                    const ChannelStorage& storage, Partition& partition) {
  if (config.custom) return config.custom->make_source(core, config, storage, partition);
  switch (config.mode) {
    case Mode::batch:
      return make_batch_source(core.lifecycle(), config, storage, partition);
    case Mode::zerocopy:
      break;
  }
  return make_zero_copy_source(config, partition.ring);
}

template <class Condition>
void sleep_until(Doorbell& bell, Condition condition) {
  for (std::uint32_t seen = bell.rings(); !condition(); seen = bell.rings())
    bell.sleep(seen, forever);
}

}  // namespace

std::shared_ptr<ChannelPort> ChannelPort::start(RecordFormat format, const Options& options,
                                                Origin origin, std::shared_ptr<CustomMode> custom) {
  validate(format, options);
  const auto core = std::make_shared<Core>(
      Settings(options.backend, options.device, options.stall_timeout, options.on_stall));
  ChannelConfig config(format, options, core->device());
  config.custom = std::move(custom);
  if (config.custom) config.custom->shape(config);
  const auto port = std::make_shared<ChannelPort>(*core, std::move(config), origin);
  core->start(port, [&] { port->start_threads(); });
  return {core, port.get()};
}

ChannelPort::ChannelPort(Core& core, ChannelConfig config, Origin origin)
    : core_(core),
      lifecycle_(core.lifecycle()),
      config_(std::move(config)),
      storage_(core.settings().pool->lend<ChannelStorage>(config_)),
      partitions_(config_.partitions),
      dropped_before_(config_.partitions) {
  storage_->initialize(origin.cursor, core.settings().stall_timeout);
  for (u32 p = 0; p < config_.partitions; ++p) {
    Partition& partition = partitions_[p];
    partition.index = p;
    partition.ring = storage_->host_ring(p);
    partition.read = partition.released = origin.cursor;
    pollers_.emplace_back(
        lifecycle_, partition, per_process<Scanner>(config_.placements[p]),
        Poller(lifecycle_, config_, partition, listeners_, holding_,
               make_source(core_, config_, *storage_, partition), origin.sequence));
  }
}

void ChannelPort::start_threads() {
  for (u32 p = 0; p < config_.partitions; ++p) {
    const auto body = [this, p] {
      deliver(p);
      if (p == 0) conclude();
    };
    const std::vector<int>& cpus = config_.placements[p].cpus;
    const bool placed = core_.start_thread("hoststream-" + std::to_string(p), body, cpus);
    if (placed || !config_.cpus_chosen) continue;
    require(false, "an entry of consumer_cpus", cpus.front(),
            "the CPUs that this process may run on");
  }
}

void ChannelPort::deliver(u32 index) {
  if (config_.ring_on_device) lifecycle_.guard([&] { core_.device().adopt_thread(); });
  Partition& partition = partitions_[index];
  sleep_until(partition.bell, [&] { return consumer_ != nullptr || lifecycle_.cancelled(); });
  if (Consumer* consumer = consumer_) {
    pollers_[index].run(*consumer, is_pulled(), config_.waiting);
    consumer->leave();
  }
  pollers_[index].stop_source();
  partition.activity = Activity::stopped;
  if (++pollers_stopped_ != config_.partitions) return;
  listeners_.end();
  lifecycle_.announce();
}

/// Runs `on_end`, waits for the blocking listeners, and then audits the rings. That makes later
/// pushes fail at once, and catches a producer that `close` was not told about.
void ChannelPort::conclude() {
  const auto abandoned = [&] { return lifecycle_.requested(Request::abandon); };
  sleep_until(lifecycle_.changes(), [&] {
    return abandoned() || (lifecycle_.reached(Phase::producers_done) && pollers_stopped());
  });
  subscribers_.call_on_end();
  sleep_until(lifecycle_.changes(), [&] { return abandoned() || !listeners_.has_blocking(); });
  if (abandoned()) return;
  lifecycle_.end();

  Audit found = Audit::unknown;
  settle_storage();
  // Now that the channel has ended, a fault is that of some later work, and changes nothing.
  lifecycle_.guard([&] {
    if (!lifecycle_.is_exact()) return;
    core_.device().adopt_thread();
    found = storage_->audit(Lifecycle::audit_patience);
  });
  const Stats ended = counts();
  if (config_.custom && lifecycle_.is_exact() && !lifecycle_.cancelled() &&
      ended.delivered + ended.dropped < config_.custom->promised()) {
    found = Audit::busy;
  }
  if (found == Audit::busy || (found == Audit::quiet && !lifecycle_.cancelled())) {
    const std::logic_error error(
        message("a producer was still pushing when the channel ended. Pass every stream that runs "
                "one to close or finish (0 is the default stream), or join CPU producers first."));
    lifecycle_.fail(std::make_exception_ptr(error),
                    found == Audit::busy ? Lifecycle::inexact : Lifecycle::exact);
  }
  lifecycle_.freeze();
}

void ChannelPort::settle_storage() {
  for (const Partition& one : partitions_)
    storage_->set_read(one.index, one.first_hole.value_or(one.read));
}

void ChannelPort::shut_down() noexcept {
  if (!core_.shut_down()) return;
  // What the callbacks have captured dies now, and not with the last lease.
  std::unique_lock lock(setup_mutex_);
  const auto removed = subscribers_.remove_all();
  lock.unlock();
}

void ChannelPort::wake() noexcept {
  const bool cancelled = lifecycle_.cancelled();
  const bool refuses = (load<Scope::system>(signals().status->requests) & cancel_bit) != 0;
  // Host threads need not wait for one of them to move the gate.
  if (refuses && !for_gpu()) cancel_gates(handle());
  for (Partition& partition : partitions_) {
    if (refuses) fetch_or<Scope::system>(partition.ring.host->limit, gate_cancelled);
    if (cancelled) partition.interrupt.set(true);
    partition.bell.ring();
  }
  if (is_pulled()) leases_->wake(cancelled || pollers_stopped());
}

void ChannelPort::open() {
  if (consumer_ != nullptr && lifecycle_.reached(Phase::open)) return;
  const std::scoped_lock lock(setup_mutex_);
  if (consumer_ != nullptr) return;
  if (subscribers_.empty() && !listeners_.any())
    leases_ = std::make_unique<Leases>(lifecycle_, config_, partitions_);
  consumer_ = leases_ ? static_cast<Consumer*>(leases_.get()) : &subscribers_;
  lifecycle_.open();
  if (lifecycle_.cancelled()) wake();  // After a shut-down, the phase does not change again.
}

void ChannelPort::refuse_if_custom(const char* call) const {
  if (config_.custom) throw std::logic_error(message(config_.custom->name(), " has no ", call));
}

u64 ChannelPort::writer(std::optional<int> partition) {
  refuse_if_custom("writers");
  if (partition) validated_partition(*partition, config_.partitions);
  open();
  return partition ? with_partition(handle(), *partition) : handle();
}

void ChannelPort::subscribe(RawCallback callback, SubscribeOptions options) {
  const std::scoped_lock lock(setup_mutex_);
  if (consumer_ != nullptr) {
    throw std::logic_error(
        message("subscribe came too late, and would miss records: it must precede the first "
                "writer(), send, drain, close or finish, and cannot be mixed with receive."));
  }
  subscribers_.add(std::move(callback), std::move(options));
}

std::shared_ptr<ListenerThread> ChannelPort::listen(RawListen callback,
                                                    const ListenOptions& options) {
  refuse_if_custom("listeners");
  return std::make_shared<ListenerThread>(
      core_.shared_from_this(), listeners_,
      std::make_shared<Listening>(lifecycle_, config_.format(), config_.partitions,
                                  std::move(callback), options));
}

Leases& ChannelPort::leases_for(const char* call) {
  open();
  if (is_pulled()) return *leases_;
  throw std::logic_error(message(call,
                                 " cannot be mixed with subscribe, nor with a listener that was "
                                 "there before the first writer(): use one or the other"));
}

RawLease ChannelPort::receive(const std::shared_ptr<ChannelPort>& self, Seconds timeout,
                              Receiving how) {
  Leases& leases = leases_for("receive");
  const std::size_t join_up_to =
      how.join ? std::size_t{config_.capacity / 4} * config_.record_bytes : 0;
  const WaitingForKernel waiting(lifecycle_, how.will_retry ? forever : timeout);
  const Stopwatch waited;
  for (Waiter waiter(leases.arrivals(), config_.waiting);;) {
    const bool ended = lifecycle_.cancelled() || pollers_stopped();
    auto offer = leases.try_receive(join_up_to);
    // An event loop does not wait here, so it needs the pollers' threads to stay at work.
    if (!offer && !ended && !leases.has_fd() && help_poll()) offer = leases.try_receive(join_up_to);
    if (offer) return {self, offer->records, offer->number, offer->runs};
    if (ended) {
      lifecycle_.rethrow();
      return RawLease(Received::ended);
    }
    const Seconds left = timeout >= forever ? forever : timeout - waited.elapsed();
    if (!(left > Seconds(0))) return RawLease(Received::timed_out);
    waiter.pause(left);
  }
}

bool ChannelPort::help_poll() {
  if (listeners_.any()) return false;  // A step might then wait for one, and `receive` must not.
  bool worked = false;
  for (PollerThread& poller : pollers_) worked |= poller.help_poll(*leases_);
  return worked;
}

void ChannelPort::give_back(int partition, u32 first, u32 runs) noexcept {
  leases_->give_back(partition, first, runs);
  pollers_[partition].help_release(*leases_);
}

}  // namespace hoststream::detail
