#include "classes.hpp"
#include "host_kernel/host_kernel.hpp"

namespace hoststream::python {
namespace {

using PyFeedStats = As<"hoststream._results.FeedStats">;

PyFeedStats stats_of(const FeedStats& stats) {
  return call(imported<"hoststream._results", "FeedStats">(), stats.written, stats.read);
}

class Feed final : public Scoped {
 public:
  Feed(nb::handle self, nb::handle dtype, nb::handle channel, FeedOptions options,
       nb::handle backend, nb::handle device, nb::handle stall_timeout, nb::handle on_stall)
      : Scoped(self),
        dtype_(record_dtype(dtype)),
        record_bytes_(nb::cast<std::size_t>(dtype_.attr("itemsize"))) {
    Channel* const partner =
        channel.is_none() ? nullptr : &channel_of(channel, "a Channel or None");
    set_common(options, backend, device, stall_timeout, on_stall);
    detail::RawChannel* const shared = partner != nullptr ? &partner->channel() : nullptr;
    start([&] { return detail::RawFeed(record_bytes_, options, shared); }, partner);
  }

  [[nodiscard]] detail::RawFeed& raw() const { return managed().feed(); }
  [[nodiscard]] Dtype dtype() const { return dtype_; }

  PyWriteResult write(const Any& records, const Int& partition, const Float& timeout) {
    const int index = integer("partition", partition);
    const Seconds time = timeout_of(timeout);
    const Exported array = Exported::records(records, dtype_);
    return to_python(wait(array.size(), [&] {
      return raw().write(array.data(), array.size() / record_bytes_, index, time);
    }));
  }

  As<"numpy.typing.NDArray[typing.Any] | None"> read(const Int& most, const Int& partition,
                                                     const Float& timeout) {
    const int index = integer("partition", partition);
    const Seconds time = timeout_of(timeout);
    const auto wanted =
        std::min<std::size_t>(integer<std::size_t>("most", most), raw().ring().capacity);
    Memory into = Memory::fresh(wanted * record_bytes_);
    const WriteResult result = wait(into.bytes.size(), [&] {
      return read_records(raw(), index, into.owner.get(), wanted, record_bytes_, time);
    });
    if (result.timed_out) time_out("no records came", timeout);
    return result.count == 0 ? nb::none() : std::move(into).array(nb::int_(result.count), dtype_);
  }

  void watch(nb::handle stream, const nb::args& more) {
    const detail::Streams list = streams_of(nb::make_tuple(stream, more));
    wait(RuntimeCall::blocks, [&] { raw().watch(list); });
  }

  PyFeedStats finish(const nb::args& streams, const Float& timeout) {
    const Seconds time = timeout_of(timeout);
    const detail::Streams list = streams_of(streams);
    const auto stats = wait(RuntimeCall::blocks, [&] { return raw().finish_for(time, list); });
    if (!stats) time_out("finish was not done", timeout);
    return stats_of(*stats);
  }

 private:
  nb::object dtype_;
  std::size_t record_bytes_;
};

}  // namespace

void bind_feed(nb::module_& module) {
  const auto init = [](nb::pointer_and_handle<Feed> self, const DtypeLike& dtype,
                       const As<"Channel">& channel, const Int& capacity_bytes,
                       const Int& partitions, const BackendName& backend, const Int& device,
                       const Float& stall_timeout, const OnStall& on_stall) {
    const FeedOptions options{integer<std::size_t>("capacity_bytes", capacity_bytes),
                              integer("partitions", partitions)};
    new (self.p) Feed(self.h, dtype, channel, options, backend, device, stall_timeout, on_stall);
  };
  const FeedOptions usual;
  nb::class_<Feed, Scoped>(module, "Feed", Holder::slots())
      .def("__init__", init, "dtype"_a.none(), "channel"_a = nb::none(), nb::kw_only(),
           "capacity_bytes"_a = usual.capacity_bytes, "partitions"_a = usual.partitions,
           "backend"_a = nb::none(), "device"_a = nb::none(), "stall_timeout"_a = nb::none(),
           "on_stall"_a = nb::none())
      .def_prop_ro("dtype", &Feed::dtype)
      .def(
          "capacity", [](Feed& self) { return self.raw().ring().capacity; },
          "The unread records that each partition holds.")
      .def("partitions", [](Feed& self) { return self.raw().ring().partitions; })
      .def(
          "reader",
          [](Feed& self, const Int& partition) {
            end_first_at_exit();
            return self.raw().reader(integer_or_none("partition", partition)).handle;
          },
          "partition"_a = nb::none(),
          "The 64-bit handle for a kernel. Without a partition, block b reads `b % partitions()`.")
      .def("write", &Feed::write, "records"_a.none(), "partition"_a = 0, nb::kw_only(),
           "timeout"_a = nb::none(),
           "Writes one record or many, in order and together, and waits for room. It returns early "
           "after a stop or a cancel, and raises once the watched kernels have ended.")
      .def("read", &Feed::read, "most"_a, "partition"_a = 0, nb::kw_only(),
           "timeout"_a = nb::none(),
           "On the CPU backend, reads 1 to `most` records as a kernel would. It returns None at "
           "the end, after a stop and at a pause.")
      .def(
          "close", [](Feed& self) { self.raw().close(); },
          "Ends the stream: readers take what is left, and are then answered `ended`.")
      .def("watch", &Feed::watch, "stream"_a, "more"_a,
           "Declares that no reader follows the work now queued there, and closes the channel.")
      .def("finish", &Feed::finish, "streams"_a, "timeout"_a = nb::none(),
           "Closes, watches, and waits for the end, which is also that of the feed's channel.")
      .def(
          "request_stop", [](Feed& self) { self.raw().request_stop(); },
          "Ends reads and writes without draining the feed. It is also the channel's.")
      .def("stats", [](Feed& self) { return stats_of(self.raw().stats()); });
}

}  // namespace hoststream::python
