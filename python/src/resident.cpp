#include <hoststream/resident.hpp>

#include "classes.hpp"

namespace hoststream::python {
namespace {

/// Only the block. The channel has the rest, so that a Resident need not be kept.
class Resident final : public Holder {
 public:
  Resident(nb::handle self, nb::handle channel, nb::handle launch, Seconds slice)
      : Holder(self), channel_(channel_of(keep(channel))) {
    const auto start = [&owner = channel_, function = channel_.keep_callback("launch", launch)](
                           detail::Stream stream) {
      owner.call_back([&] { call(function, reinterpret_cast<std::uintptr_t>(stream)); });
    };
    in_runtime(
        RuntimeCall::blocks, [&] { channel_.managed().start_resident(start, slice); },
        /*interruptible=*/false);
    end_first_at_exit();
  }

  void enter_block() { channel_.count_block(1); }
  void leave_block(bool /*normally*/) {
    channel_.count_block(-1);
    const RuntimeCall leaving(RuntimeCall::blocks);
    channel_.managed().leave_residents_block();
  }

 private:
  Channel& channel_;
};

}  // namespace

void bind_resident(nb::module_& module) {
  auto bound = bind_unique<Resident>(
      module, "Resident", Holder::slots(),
      "Launches a kernel again after each slice, so that other CUDA calls never wait for long.\n\n"
      "With CUDA, `launch(stream)` is called once, now, and what it puts on that stream is "
      "replayed. On the CPU backend, a library thread calls `launch(0)` for each slice.");
  bind_block(bound, std::mem_fn(&Resident::enter_block), &Resident::leave_block);
  bound.def(
      "__init__",
      [](nb::pointer_and_handle<Resident> self, const As<"Channel">& channel,
         const As<"collections.abc.Callable[[int], object]">& launch, const Float& slice) {
        new (self.p) Resident(self.h, channel, launch, seconds("slice", slice));
      },
      "channel"_a, "launch"_a.none(), nb::kw_only(), "slice"_a = SliceOptions{}.slice.count());
}

}  // namespace hoststream::python
