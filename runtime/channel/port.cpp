// A channel at work: its threads, the choice of its consumer, and `receive`.
#include "channel/port.hpp"

#include <algorithm>
#include <hoststream/detail/device/gate.hpp>
#include <stdexcept>

#include "channel/drain.hpp"
#include "system/arguments.hpp"

namespace hoststream::detail {
namespace {

std::unique_ptr<Source> make_source(Core& core, const ChannelConfig& config,
                                    const ChannelStorage& storage, Partition& partition) {
  switch (config.mode) {
    case Mode::batch:
      return make_batch_source(core.lifecycle(), config, storage, partition);
    case Mode::zerocopy:
      break;
  }
  return make_zero_copy_source(config, partition.ring);
}

}  // namespace

std::shared_ptr<ChannelPort> ChannelPort::start(const Blueprint& blueprint,
                                                const Options& options) {
  validate(blueprint.format, options);
  const auto core = std::make_shared<Core>(Settings(blueprint.name, options.backend, options.device,
                                                    options.stall_timeout, options.on_stall));
  ChannelConfig config(blueprint.format, options, core->device());
  if (blueprint.layout) blueprint.layout(config);
  const auto port = std::make_shared<ChannelPort>(*core, std::move(config), blueprint);
  core->start(port, [&] { port->start_threads(); });
  return {core, port.get()};
}

ChannelPort::ChannelPort(Core& core, ChannelConfig config, const Blueprint& blueprint)
    : core_(core),
      lifecycle_(core.lifecycle()),
      config_(std::move(config)),
      storage_(core.settings().pool->lend<ChannelStorage>(config_)),
      partitions_(config_.partitions),
      dropped_before_(config_.partitions) {
  const Origin origin = blueprint.origin;
  storage_->initialize(origin.cursor, core.settings().stall_timeout);
  for (u32 p = 0; p < config_.partitions; ++p) {
    Partition& partition = partitions_[p];
    partition.index = p;
    partition.ring = storage_->host_ring(p);
    partition.read = partition.released = origin.cursor;
    auto source = blueprint.source ? blueprint.source(core_, *storage_, partition)
                                   : make_source(core_, config_, *storage_, partition);
    if (p == 0) first_source_ = source.get();
    pollers_.emplace_back(lifecycle_, partition, per_process<Scanner>(config_.placements[p]),
                          Poller(lifecycle_, config_, partition, listeners_, holding_,
                                 std::move(source), origin.sequence));
  }
}

void ChannelPort::start_threads() {
  for (u32 p = 0; p < config_.partitions; ++p) {
    const auto body = [this, p] {
      deliver(p);
      if (p == 0) conclude();
    };
    const std::vector<int>& cpus = config_.placements[p].cpus;
    const bool placed = core_.crew().start("hoststream-" + std::to_string(p), body, cpus);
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
  core_.ending().foresee_exit();  // A static channel is complete by now.
  lifecycle_.open();
  if (lifecycle_.cancelled()) wake();  // After a shut-down, the phase does not change again.
}

void ChannelPort::refuse_if_tap(const char* call) const {
  if (first_source_->promised())
    throw std::logic_error(message(core_.settings().name, " has no ", call));
}

u64 ChannelPort::writer(std::optional<int> partition) {
  refuse_if_tap("writers");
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
  refuse_if_tap("listeners");
  const auto listening = std::make_shared<Listening>(
      lifecycle_, config_.format(), config_.partitions, std::move(callback), options);
  const auto thread = std::make_shared<ListenerThread>(
      core_.shared_from_this(), listeners_, listening, [this] { await_published(*this); });
  const std::scoped_lock lock(setup_mutex_);
  std::erase_if(listener_threads_, [](const auto& one) { return one.expired(); });
  listener_threads_.push_back(thread);
  return thread;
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
      std::min(how.join_bytes, std::size_t{config_.capacity / 4} * config_.record_bytes);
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
      core_.ending().note_receive_at_end();
      return RawLease(Received::ended);
    }
    const Seconds left = timeout >= forever ? forever : timeout - waited.elapsed();
    if (!(left > Seconds(0))) return RawLease(Received::timed_out);
    waiter.pause_for_caller(left);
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
