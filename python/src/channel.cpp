#include "channel.hpp"

#include "classes.hpp"
#include "host_kernel/host_kernel.hpp"
#include "system/spans.hpp"

namespace hoststream::python {

using detail::RawRecords;

Channel::Channel(nb::handle self, nb::handle dtype, Options options, nb::handle backend,
                 nb::handle device, nb::handle stall_timeout, nb::handle on_stall)
    : Receiving(self, /*joins=*/true),
      dtype_(dtype.is(reinterpret_cast<PyObject*>(&PyBytes_Type)) ? nb::none()
                                                                  : record_dtype(dtype)),
      format_{dtype_.is_none() ? sizeof(Message) : nb::cast<std::size_t>(dtype_.attr("itemsize")),
              dtype_.is_none()} {
  set_common(options, backend, device, stall_timeout, on_stall);
  start([&] { return detail::RawChannel(format_, options, {}); });
}

Channel& channel_of(nb::handle given, const char* allowed) {
  if (!nb::isinstance<Channel>(given)) refuse("channel", given, allowed);
  return nb::cast<Channel&>(given);
}

std::span<const std::byte> Channel::bytes_of(const RawRecords& records) const {
  return {static_cast<const std::byte*>(records.data),
          detail::first_within(format_, records).bytes};
}

nb::object Channel::batch(const RawRecords& records, Memory memory) {
  if (!format_.messages) return std::move(memory).array(nb::int_(records.count), dtype_);
  const auto* const start = reinterpret_cast<const char*>(memory.bytes.data());
  const bool copy = memory.writable;
  const nb::object whole = nb::steal(PyMemoryView_FromObject(nb::cast(std::move(memory)).ptr()));
  nb::list messages;
  for (const Message one : Records<Message>({start, records.count})) {
    const Py_ssize_t offset = one.data() - start;
    messages.append(copy ? nb::bytes(one.data(), one.size())
                         : nb::object(whole[nb::slice(offset, offset + std::ssize(one))]));
  }
  return messages;
}

void Channel::deliver(Holder& holder, nb::handle function, const RawRecords& records, bool copy) {
  Memory memory =
      copy ? Memory::copy_of(bytes_of(records)) : Memory{bytes_of(records), managed().core()};
  holder.call_back([&] { call(function, batch(records, std::move(memory))); });
}

void Channel::subscribe(const OnBatch& callback, nb::handle copy, nb::handle concurrent,
                        const OnEnd& on_end) {
  const auto take = [this, function = keep_callback("callback", callback), copies = truth(copy)](
                        const RawRecords& records, const detail::Interrupt&, std::size_t& done) {
    deliver(*this, function, records, copies);
    done = records.count;
  };
  channel().subscribe(take, {.concurrent = truth(concurrent), .on_end = adapt_on_end(on_end)});
}

PyWriteResult Channel::push(const Any& records, const Int& partition, const Float& timeout) {
  const std::optional<int> index = integer_or_none("partition", partition);
  const Seconds time = timeout_of(timeout);
  if (!format_.messages) {
    const Exported array = Exported::records(records, dtype_);
    return to_python(wait(array.size(), [&] {
      return push_records(channel(), index, array.data(), array.size() / format_.bytes, time);
    }));
  }
  const nb::object texts = call(imported<"hoststream._records", "messages_of">(), records);
  std::vector<Message> messages;
  std::size_t bytes = 0;
  for (const nb::handle one : texts) {
    const auto text = nb::borrow<nb::bytes>(one);
    bytes += messages.emplace_back(text.data(), text.size()).size() + sizeof(Message);
  }
  return to_python(wait(bytes, [&] { return push_messages(channel(), index, messages, time); }));
}

void bind_channel(nb::module_& module) {
  const auto init = [](nb::pointer_and_handle<Channel> self, const DtypeLike& dtype,
                       const As<"typing.Literal['zerocopy', 'batch']">& mode,
                       const BackendName& backend, const Int& device, const Int& capacity_bytes,
                       const Int& partitions, const OverflowName& overflow,
                       const As<"typing.Literal['adaptive', 'spin']">& wait, const Int& batch_bytes,
                       const Float& linger,
                       const As<"collections.abc.Iterable[int]">& consumer_cpus,
                       const Float& stall_timeout, const OnStall& on_stall) {
    Options options{.mode = choice<Mode>("mode", mode),
                    .partitions = integer("partitions", partitions),
                    .overflow = choice<Overflow>("overflow", overflow),
                    .wait = choice<Wait>("wait", wait),
                    .batch_bytes = integer<std::size_t>("batch_bytes", batch_bytes),
                    .linger = seconds("linger", linger)};
    if (!capacity_bytes.is_none())
      options.capacity_bytes = integer<std::size_t>("capacity_bytes", capacity_bytes);
    for (const nb::handle cpu : consumer_cpus)
      options.consumer_cpus.push_back(integer("an entry of consumer_cpus", cpu));
    new (self.p) Channel(self.h, dtype, options, backend, device, stall_timeout, on_stall);
  };
  const Options usual;
  nb::class_<Channel, Receiving> bound(module, "Channel", Holder::slots());
  bound
      .def("__init__", init, "dtype"_a.none(), nb::kw_only(), "mode"_a = to_string(usual.mode),
           "backend"_a = to_string(usual.backend), "device"_a = nb::none(),
           "capacity_bytes"_a = nb::none(), "partitions"_a = usual.partitions,
           "overflow"_a = to_string(usual.overflow), "wait"_a = to_string(usual.wait),
           "batch_bytes"_a = usual.batch_bytes, "linger"_a = usual.linger.count(),
           "consumer_cpus"_a = nb::tuple(), "stall_timeout"_a = usual.stall_timeout.count(),
           "on_stall"_a = nb::none())
      .def_prop_ro(
          "dtype",
          [](Channel & self)->As<"numpy.dtype[typing.Any] | None"> { return self.dtype(); },
          "That of the records, or None for messages.")
      .def(
          "capacity", [](Channel& self) { return self.channel().capacity(); },
          "The records that each partition's ring holds; of messages, the 16-byte units.")
      .def("partitions", [](Channel& self) { return self.channel().partitions(); })
      .def(
          "writer",
          [](Channel& self, const Int& partition) {
            end_first_at_exit();
            return self.channel().writer(integer_or_none("partition", partition));
          },
          "partition"_a = nb::none(),
          "The 64-bit handle for a kernel, which does not keep the channel alive. Without a "
          "partition, it spreads blocks over all.")
      .def("subscribe", &Channel::subscribe, "callback"_a.none(), nb::kw_only(), "copy"_a = true,
           "concurrent"_a = SubscribeOptions{}.concurrent, "on_end"_a = nb::none(),
           "Calls `callback(batch)` on a library thread. Subscribe before the first `writer()`. "
           "Without `copy`, the batch is a view of the ring, valid during the call.")
      .def(
          "lease",
          [](nb::pointer_and_handle<Receiving> self, const Float& timeout)
              ->As<"contextlib.AbstractContextManager[hoststream._results.Lease | None]"> {
                return make<Views>(self, timeout);
              },
          "timeout"_a = nb::none(),
          "For `with`: a Lease that is valid in the block, or None at the end.")
      .def(
          "request_stop", [](Channel& self) { self.channel().request_stop(); },
          "Makes `stop_requested` true in kernels. What they still push is delivered.")
      .def(
          "partition_stats",
          [](Channel& self, const Int& partition) {
            const int index = integer("partition", partition);
            return to_python(self.wait(0, [&] { return self.channel().partition_stats(index); }));
          },
          "partition"_a, "The figures of one partition, with the whole channel's flags.")
      .def("push", &Channel::push, "records"_a.none(), "partition"_a = nb::none(), nb::kw_only(),
           "timeout"_a = nb::none(),
           "On the CPU backend, pushes one record or many as a kernel would.")
      .def(
          "stop_requested", [](Channel& self) { return self.channel().stop_requested(); },
          "On the CPU backend, what a kernel's `stop_requested` would answer.")
      .def(
          "paused", [](Channel& self) { return self.channel().paused(); },
          "On the CPU backend, what a kernel's `paused` would answer.");
  bind_listener(module, bound);
}

}  // namespace hoststream::python
