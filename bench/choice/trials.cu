// Which variants are tried, and in what order.
#include <bit>

#include "choice/rig.cuh"
#include "common/process.hpp"

namespace bench::choice {
namespace {

/// The settings that may beat the defaults of `way`.
std::vector<Variant> tunings(Way way, const Load& load, int most_consumers) {
  std::vector<Variant> variants;
  // More consumers are worth a trial only once one of them has much to do.
  const bool heavy = load.rate * load.record_bytes > 1e9 || load.rate / load.lanes > 2e7;
  for (const int consumers : {1, 4, 8}) {
    if (consumers > 1 && (!heavy || consumers > most_consumers)) break;
    Variant variant{.way = way, .tuned = true, .consumers = consumers};
    if (way == Way::relaunch) {
      if (consumers > 1) variants.push_back(variant);
      for (const double slice_us : {200, 40}) {
        variant.slice_us = slice_us;
        if (consumers < 8) variants.push_back(variant);
      }
    } else {
      variant.spins = true;
      variant.lingers = !variant.copies() || consumers == 8;
      variants.push_back(variant);
    }
  }
  return variants;
}

/// The work that the kernel gets done when it only stores its records in device memory.
u64 steps_alone(Rig& rig, StoreKernel store) {
  const std::size_t places = std::bit_floor(16 * MiB / rig.load.record_bytes);
  const auto records = rig.launcher.allocate<char>(places * rig.load.record_bytes);
  rig.time({.way = Way::relaunch, .consumers = 0}, [&](const Job& job) {
    (rig.*store)(job, records.get(), places - 1);
    rig.launcher.wait();
  });
  return rig.steps;
}

}  // namespace

Answer measure(const Question& question) {
  Answer answer{question, measurable(question.load), {}};
  Rig rig(question.backend, answer.measured);
  const Kernels kernels = kernels_for(answer.measured.record_bytes);
  steps_alone(rig, kernels.store);  // Brings the GPU's clock up.
  const auto alone = static_cast<double>(steps_alone(rig, kernels.store));
  const auto trial = [&](const Variant& variant) {
#ifdef __CUDACC__
    Result result = variant.way == Way::relaunch ? relaunch(rig, variant, kernels.store)
                                                 : kernels.through_channel(rig, variant);
#else
    Result result = kernels.through_channel(rig, variant);
#endif
    result.slowdown = (alone + 1) / static_cast<double>(rig.steps + 1);
    return result;
  };

  std::vector ways{Way::push, Way::relaxed, Way::buffered, Way::batch, Way::batch_buffered};
  const bool gpu = rig.launcher.on_gpu();
  if (gpu) ways.push_back(Way::relaunch);
  const int most_consumers = gpu ? static_cast<int>(std::thread::hardware_concurrency()) - 2 : 1;
  for (const Way way : ways) {
    if (!app::interrupted()) answer.results.push_back(trial({.way = way}));
  }
  for (const Way way : ways) {
    std::vector<Result> tried;
    for (const Variant& variant : tunings(way, answer.measured, most_consumers)) {
      if (!app::interrupted()) tried.push_back(trial(variant));
    }
    if (!tried.empty()) answer.results.push_back(best_of(tried, question.budget_us));
  }
  return answer;
}

}  // namespace bench::choice
