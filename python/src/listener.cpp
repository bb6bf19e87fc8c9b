#include "channel/port.hpp"
#include "classes.hpp"

namespace hoststream::python {
namespace {

using PyListenerStats = As<"hoststream._results.ListenerStats">;

PyListenerStats to_python(const ListenerStats& stats) {
  return call(imported<"hoststream._results", "ListenerStats">(), stats.delivered, stats.dropped,
              stats.failed, stats.cancelled);
}

/// Its channel keeps it until it is detached, and winds it down with itself.
class Listener final : public Holder {
 public:
  Listener(nb::handle self, Channel& channel)
      : Holder(self),
        channels_kept_(keep(channel.kept())),
        port_(detail::Access::port(channel.channel())) {}
  ~Listener() override {
    const RuntimeCall joining(RuntimeCall::blocks, /*interruptible=*/false);
    ending_ = {};
  }

  void start(Channel& channel, nb::handle callback, const ListenOptions& options) {
    const auto take = [this, &channel, function = keep_callback("callback", callback)](
                          const detail::RawRecords& records) {
      channel.deliver(*this, function, records, true);
    };
    thread_ = channel.channel().listen(take, options);
    ending_ = hoststream::Listener(thread_);
    channels_kept_.attr("setdefault")(listeners_key, nb::set()).attr("add")(self_);
  }

  PyListenerStats stats() const { return to_python(thread_->stats()); }

  PyListenerStats finish(const Float& timeout) {
    const Seconds time = timeout_of(timeout);
    const auto stats = in_runtime(0, [&] { return thread_->finish_for(time); });
    if (!stats) time_out("the listener had not ended", timeout);
    return to_python(*stats);
  }

  void detach() {
    if (!thread_->in_forked_child()) in_runtime(RuntimeCall::blocks, [&] { thread_->detach(); });
    channels_kept_.attr("get")(listeners_key, nb::set()).attr("discard")(self_);
  }

  void leave_block(bool normally) {
    if (thread_->in_forked_child()) return;
    try {
      in_runtime(0, [&] { thread_->catch_up(normally && !port_.is_pulled()); });
    } catch (const nb::python_error&) {
      throw;  // After Ctrl-C, it stays with its channel.
    } catch (...) {
      detach();
      throw;
    }
    detach();
    if (const auto failure = normally ? thread_->take_unheard_failure() : nullptr)
      std::rethrow_exception(failure);
  }

 private:
  /// The channel's block may raise it when the listener is gone.
  nb::handle keep_failure(nb::handle exception) override {
    channels_kept_[nb::int_(reinterpret_cast<std::uintptr_t>(exception.ptr()))] = exception;
    return exception;
  }

  nb::handle channels_kept_;  // It has the channel's failure too.
  detail::ChannelPort& port_;
  std::shared_ptr<detail::ListenerThread> thread_;
  hoststream::Listener ending_;
};

}  // namespace

void bind_listener(nb::module_& module, nb::class_<Channel, Receiving>& channel) {
  auto bound = bind_unique<Listener>(module, "Listener", Holder::slots(),
                                     "Calls a callback with a channel's batches, on a thread of "
                                     "its own. `Channel.listen` makes one.");
  bind_block(bound, [](Listener& /*self*/) {}, &Listener::leave_block);
  bound.def("stats", &Listener::stats, "The counts so far.")
      .def("finish", &Listener::finish, "timeout"_a = nb::none(),
           "Waits until the channel has ended or is cancelled, and the queue is empty. It does not "
           "close the channel. It raises what the callback raised, or the channel's failure.")
      .def("detach", &Listener::detach,
           "Stops listening, and waits for a running call. A blocking one first gets its queue.");

  const auto listen = [](Channel & self, const OnBatch& callback, const OverflowName& overflow,
                         const Int& capacity_bytes, const Int& min_records, const Float& max_delay)
                          ->As<"Listener"> {
    const ListenOptions options{choice<Overflow>("overflow", overflow),
                                integer<std::size_t>("capacity_bytes", capacity_bytes),
                                integer<std::size_t>("min_records", min_records),
                                seconds("max_delay", max_delay)};
    nb::object made = make<Listener>(self);
    nb::cast<Listener&>(made).start(self, callback, options);
    return made;
  };
  const ListenOptions usual;
  channel.def("listen", listen, "callback"_a.none(), nb::kw_only(),
              "overflow"_a = to_string(usual.overflow), "capacity_bytes"_a = usual.capacity_bytes,
              "min_records"_a = usual.min_records,
              "max_delay"_a.sig("...") = usual.max_delay.count(),
              "Calls `callback(batch)` with the records from now on, on a thread of the listener's "
              "own. A listener that is there before the first `writer()` counts as a subscriber.");
}

}  // namespace hoststream::python
