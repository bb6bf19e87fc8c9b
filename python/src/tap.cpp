#include <nanobind/ndarray.h>

#include <hoststream/buffer.hpp>
#include <hoststream/detail/host/raw_tap.hpp>
#include <numeric>

#include "classes.hpp"
#include "labels.hpp"
#include "xla.hpp"

namespace hoststream::python {
namespace {

using detail::RawRecords;
using OnArray = As<"collections.abc.Callable[[str, typing.Any], object]">;

class Tap final : public Receiving {
 public:
  Tap(nb::handle self, TapOptions options, nb::handle backend, nb::handle device,
      nb::handle stall_timeout, nb::handle on_stall)
      : Receiving(self, /*joins=*/false) {
    set_common(options, backend, device, stall_timeout, on_stall);
    on_gpu_ = options.backend == Backend::cuda;
    drops_ = on_gpu_ && options.overflow == Overflow::drop;
    start([&] { return detail::open_tap(options); });
  }

  [[nodiscard]] bool on_gpu() const { return on_gpu_; }

  void send(const nb::tuple& label, std::uintptr_t address, const Any& strides,
            std::uintptr_t handle, nb::handle source) {
    const detail::Stream stream = stream_at(handle);
    send_labelled(label, stream, source, [&](const Labels::Send& send) {
      std::vector<std::ptrdiff_t> steps;
      const detail::ArrayLeaf leaf = send.label.forms[0].at(address, strides, steps);
      return launch({&leaf, 1},
                    [&] { return send_array(channel(), stream, leaf.array, send.tag); });
    });
  }

  /// `places` has the address and the strides of each leaf.
  void send_tree(const nb::tuple& label, const nb::list& places, std::uintptr_t handle,
                 nb::handle sources) {
    const detail::Stream stream = stream_at(handle);
    send_labelled(label, stream, sources, [&](const Labels::Send& send) {
      const std::vector<Form>& forms = send.label.forms;
      std::vector<std::vector<std::ptrdiff_t>> steps(forms.size());
      std::vector<detail::ArrayLeaf> leaves;
      leaves.reserve(forms.size());
      for (std::size_t i = 0; i < forms.size(); ++i) {
        const nb::handle place = places[i];
        leaves.push_back(forms[i].at(nb::cast<std::uintptr_t>(place[0]), place[1], steps[i]));
      }
      return launch(leaves, [&] { return send_leaves(channel(), stream, leaves, send.tag); });
    });
  }

  /// Like that of a captured send, the label is kept for as long as the tap is.
  std::int64_t xla_site(const nb::tuple& label) {
    const Labels::Send send = labels_.begin_send(label, nullptr);
    labels_.end_send(send, /*captured=*/true, nb::none());
    std::vector<detail::ArrayLeaf> leaves;
    leaves.reserve(send.label.forms.size());
    for (const Form& form : send.label.forms)
      leaves.push_back({{&form, form.element_bytes, form.shape}, form.summarized});
    check_leaves(channel(), leaves);
    return add_xla_site(shared(), send.tag, send.label.forms);
  }

  void tidy() {
    if (managed().core()->lifecycle().kernels_gone()) labels_.release_sources();
    labels_.tidy(true);
  }

  /// The runtime has only one subscriber, so that the GIL is taken once for all.
  void subscribe(const OnArray& callback, nb::handle copy, const OnEnd& on_end) {
    Subscriber added{keep_callback("callback", callback), truth(copy), adapt_on_end(on_end)};
    if (subscribers_.empty() || managed().core()->lifecycle().reached(detail::Phase::open)) {
      channel().subscribe(std::bind_front(&Tap::deliver, this),
                          {.on_end = std::bind_front(&Tap::end, this)});
      gather_buffers(channel());
    }
    copies_ = copies_ || added.copies;
    subscribers_.push_back(std::move(added));
  }

  [[nodiscard]] std::span<const std::byte> bytes_of(const RawRecords& records) const override {
    return (*Records<Buffer>(records).begin()).bytes();
  }
  nb::object batch(const RawRecords& records, Memory memory) override {
    const Buffer buffer = *Records<Buffer>(records).begin();
    const nb::tuple label = labels_.arrive(records.sequence, buffer.tag());
    return item_of(label, buffer, std::move(memory));
  }

 private:
  template <class Code>
  void send_labelled(const nb::tuple& label, detail::Stream stream, nb::handle source, Code code) {
    const Labels::Send send = labels_.begin_send(label, stream);
    try {
      const detail::Sent sent = code(send);
      if (drops_ && sent == detail::Sent::once && send.label.sender.sources.size() >= 4)
        follow_stream(send, stream);
      labels_.end_send(send, sent == detail::Sent::with_each_replay,
                       sent == detail::Sent::once ? source : nb::none());
    } catch (...) {
      labels_.end_send(send, false, nb::none());
      throw;
    }
  }

  /// Only the sender's own thread uses its marker.
  void follow_stream(const Labels::Send& send, detail::Stream stream) {
    Labels::Sender& sender = send.label.sender;
    const bool renewed = wait(RuntimeCall::blocks, [&] {
      if (sender.marker && !sender.marker->reached()) return false;
      sender.marker = managed().core()->device().mark(stream);
      return true;
    });
    if (renewed) sender.passed = std::exchange(sender.marked, send.number);
  }

  /// A launch may wait for a kernel that waits for a Python consumer, so it never has the GIL.
  template <class Code>
  detail::Sent launch(std::span<const detail::ArrayLeaf> leaves, Code code) {
    if (on_gpu_) return wait(RuntimeCall::blocks, code);
    std::size_t bytes = 0;
    for (const auto& [array, summarized, is_value] : leaves)
      bytes += std::reduce(array.shape.begin(), array.shape.end(), array.element_bytes,
                           std::multiplies());
    return wait(bytes, code);
  }

  struct Subscriber {
    nb::handle function;
    bool copies;
    std::function<void(const Stats&)> on_end;
  };

  void deliver(const RawRecords& records, const detail::Interrupt& interrupt, std::size_t& done) {
    const Records<Buffer> all(records);
    std::vector<std::pair<Buffer, Memory>> buffers;
    for (auto at = std::next(all.begin(), static_cast<std::ptrdiff_t>(done)); at != all.end(); ++at)
      buffers.emplace_back(*at, copies_ ? Memory::copy_of((*at).bytes()) : Memory{});
    call_back([&] {
      for (auto& [buffer, copy] : buffers) {
        const nb::tuple label = labels_.arrive(records.sequence + done, buffer.tag());
        for (const Subscriber& subscriber : subscribers_) {
          const auto bytes = buffer.bytes();
          if (subscriber.copies && !copy.owner)
            copy = wait(bytes.size(), [&] { return Memory::copy_of(bytes); });
          Memory memory =
              subscriber.copies ? std::exchange(copy, {}) : Memory{bytes, managed().core()};
          const nb::tuple item = item_of(label, buffer, std::move(memory));
          call(subscriber.function, item[0], item[1]);
        }
        ++done;
        if (interrupt.raised()) return;
      }
    });
  }

  void end(const Stats& stats) {
    std::vector<Subscriber> all;
    call_back([&] { all = subscribers_; });
    for (const Subscriber& one : all) {
      if (one.on_end) managed().core()->lifecycle().call_user([&] { one.on_end(stats); });
    }
  }

  bool on_gpu_ = false;
  bool drops_ = false;  // On the CPU backend, no source is kept.
  Labels labels_;
  std::vector<Subscriber> subscribers_;  // The GIL guards it.
  std::atomic<bool> copies_{false};
};

/// The address, the type's code and bits, the lanes, the shape, the strides in elements, and an
/// owner.
As<"tuple[typing.Any, ...]"> open_capsule(const nb::ndarray<nb::ro>& array) {
  nb::list shape;
  nb::list strides;
  for (std::size_t axis = 0; axis < array.ndim(); ++axis)
    shape.append(array.shape(axis)), strides.append(array.stride(axis));
  const nb::dlpack::dtype type = array.dtype();
  const nb::capsule owner(new nb::ndarray<nb::ro>(array), [](void* kept) noexcept {
    delete static_cast<nb::ndarray<nb::ro>*>(kept);
  });
  return nb::make_tuple(reinterpret_cast<std::uintptr_t>(array.data()), type.code, type.bits,
                        type.lanes, nb::tuple(shape), strides, owner);
}

}  // namespace

void bind_tap(nb::module_& module) {
  const auto init = [](nb::pointer_and_handle<Tap> self, const BackendName& backend,
                       const Int& device, const Int& capacity_bytes, const OverflowName& overflow,
                       const Float& stall_timeout, const OnStall& on_stall) {
    const TapOptions options{
        .capacity_bytes = integer<std::size_t>("capacity_bytes", capacity_bytes),
        .overflow = choice<Overflow>("overflow", overflow)};
    new (self.p) Tap(self.h, options, backend, device, stall_timeout, on_stall);
  };
  const TapOptions usual;
  nb::class_<Tap, Receiving>(module, "Tap", Holder::slots())
      .def("__init__", init, nb::kw_only(), "backend"_a = to_string(usual.backend),
           "device"_a = nb::none(), "capacity_bytes"_a = usual.capacity_bytes,
           "overflow"_a = to_string(usual.overflow),
           "stall_timeout"_a = usual.stall_timeout.count(), "on_stall"_a = nb::none())
      .def_prop_ro("_on_gpu", &Tap::on_gpu)
      .def("_send", &Tap::send, "label"_a, "address"_a, "strides"_a.none(), "stream"_a,
           "source"_a.none())
      .def("_send_tree", &Tap::send_tree, "label"_a, "places"_a, "stream"_a, "sources"_a.none())
      .def("_xla_site", &Tap::xla_site)
      .def("_require_open",
           [](Tap& self) { self.wait(0, [&] { open_for_sending(self.channel()); }); })
      .def("_tidy", &Tap::tidy)
      .def(
          "max_size", [](Tap& self) { return largest_buffer(self.channel()); },
          "The bytes of the largest array, which is 128 less than the ring has.")
      .def("subscribe", &Tap::subscribe, "callback"_a.none(), nb::kw_only(), "copy"_a = true,
           "on_end"_a = nb::none(),
           "Calls `callback(name, array)` on a library thread. Subscribe before the first `send`. "
           "Without `copy`, the array is a read-only view of the ring, valid during the call.");
  module.def("open_capsule", open_capsule,
             nb::sig("def open_capsule(capsule: object, /) -> tuple[typing.Any, ...]"));
  module.def("address_of", [](nb::handle array) {
    return reinterpret_cast<std::uintptr_t>(Exported(array, PyBUF_STRIDES).data());
  });
}

}  // namespace hoststream::python
