// What `if (hit) out.push(...)` costs a kernel, against appending the same hits in device memory.
#include <cooperative_groups.h>

#include <cstring>
#include <hoststream/log.hpp>

#include "gpu.cuh"
#include "hit_kernels.cuh"
#include "plan.hpp"

namespace bench {
namespace {

constexpr u32 block_threads = 256;
/// How long a kernel runs, in seconds. In a sustained run, the hits are many times what a ring
/// holds.
constexpr double brief = 0.0015;
constexpr double sustained = 0.012;

/// The baseline. It is not live: the hits stay in device memory until the kernel has ended. It has
/// several lists, so that its atomics do not queue up.
struct Appending {
  static constexpr u32 lists = 4;
  static constexpr u32 room = 1U << 20;
  struct alignas(256) Count {
    u64 hits;
  };

  __device__ static bool goes_on() { return true; }
  __device__ void push(Hit hit) const {
    const u32 list = blockIdx.x % lists;
    hits[list * room + atomicAdd(&counts[list].hits, 1) % room] = {hit.index, hit.value};
  }

  Count* counts;
  uint2* hits;
};

struct Pushing {
  using Record = Hit;
  __device__ static bool goes_on() { return true; }
  __device__ void push(Hit hit) const { out.push(hit); }
  hoststream::Writer<Hit> out;
};

struct PushingRelaxed : Pushing {
  __device__ void push(Hit hit) const { out.push_relaxed(hit); }
};

struct WideHit : Hit {
  u64 complement;  ///< Of the index and the value.
};

struct PushingWideRelaxed {
  using Record = WideHit;
  __device__ static bool goes_on() { return true; }
  __device__ void push(Hit hit) const {
    out.push_relaxed({hit, ~(u64{hit.index} << 32 | hit.value)});
  }
  hoststream::Writer<WideHit> out;
};

struct PushingUntilStopped : Pushing {
  __device__ bool goes_on() const { return !out.stop_requested(); }
};

struct PushingInHelper : Pushing {
  __device__ __noinline__ static void helper(hoststream::Writer<Hit> to, Hit hit) { to.push(hit); }
  __device__ void push(Hit hit) const { helper(out, hit); }
};

struct SendingMessages {
  using Record = hoststream::Message;
  __device__ static bool goes_on() { return true; }
  __device__ void push(Hit hit) const { out.push({&hit, sizeof hit}); }
  hoststream::Writer<Record> out;
};

/// A hit is a failed check.
struct Checking {
  __device__ static bool goes_on() { return true; }
  __device__ void push(Hit hit) const {
    HOSTSTREAM_CHECK(logger, false, "value %u is %u\n", hit.index, hit.value);
  }
  hoststream::Logger logger;
};

struct Staging : Pushing {};

template <class Kernel, class Out>
__global__ void find_hits(Field field, Out out) {
  if constexpr (std::is_same_v<Out, Staging>) {
    __shared__ hoststream::Stage<Hit> stage;
    struct : hoststream::BufferedWriter<Hit> {
      __device__ static bool goes_on() { return true; }
    } buffered{{cooperative_groups::this_thread_block(), out.out, stage}};
    Kernel::run(field, buffered);
  } else {
    Kernel::run(field, out);
  }
}

__global__ void fill_field(u32* values, u32 count) {
  for (u32 i = thread_number(); i < count; i += thread_count()) values[i] = scramble(i + 1);
}

/// Fills one level of the tree, from `first` to twice that. The leaves are points of a lattice.
__global__ void fill_tree(Box* tree, u32 first) {
  const u32 node = first + thread_number();
  if (node >= 2 * first) return;
  if (first == Field::leaves) {
    const auto axis = [&](u32 shift) {
      u32 place = 0;
      for (u32 bit = 0; bit < 7; ++bit) place |= (node >> (3 * bit + shift) & 1) << bit;
      return static_cast<float>(place);
    };
    const float4 point{axis(0), axis(1), axis(2), 0};
    tree[node] = {point, point};
  } else {
    tree[node] = {tree[2 * node].low, tree[2 * node + 1].high};
  }
}

/// The device memory of all these cases, which takes longer to allocate than they take to run.
class Workspace {
 public:
  static Workspace& get() {
    static auto* const workspace = new Workspace;  // CUDA is gone before static destructors run.
    return *workspace;
  }

  /// Gives a field in which the baseline finds about `rate` hits a second, for about `seconds`.
  template <class Kernel>
  [[nodiscard]] Field field(double rate, double seconds) {
    Field field{input_.get(), output_.get(), table_.get(), tree_.get(), 4, 1U << 19};
    append<Kernel>(field);  // The first launch is slower.
    const Baseline trial = append<Kernel>(field);
    field.passes = static_cast<u32>(field.passes * seconds / trial.seconds) + 1;
    field.limit =
        static_cast<u32>(field.limit * rate * trial.seconds / static_cast<double>(trial.hits));
    return field;
  }

  /// Returns the kernel's time by the GPU's own clock.
  template <class Kernel, class Out>
  double run(const Field& field, Out out) {
    const auto kernel = find_hits<Kernel, Out>;
    const dim3 grid = Kernel::threads == fills_the_gpu
                          ? dim3(hoststream::resident_blocks(
                                kernel, block_threads,
                                {.free_multiprocessors = 0, .blocks_per_multiprocessor = 8}))
                          : dim3(Kernel::threads / block_threads, field.passes);
    check(cudaEventRecord(start_, stream()));
    kernel<<<grid, block_threads, 0, stream()>>>(field, out);
    check(cudaEventRecord(end_, stream()));
    launcher_.wait();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_, end_));
    return milliseconds * 1e-3;
  }

  struct Baseline {
    double seconds;
    u64 hits;
  };
  template <class Kernel>
  Baseline append(const Field& field) {
    std::array<Appending::Count, Appending::lists> counts{};
    launcher_.copy(counts_.get(), counts.data(), sizeof counts);
    Baseline baseline{run<Kernel>(field, Appending{counts_.get(), hits_.get()}), 0};
    launcher_.copy(counts.data(), counts_.get(), sizeof counts);
    for (const Appending::Count& count : counts) baseline.hits += count.hits;
    return baseline;
  }

  [[nodiscard]] cudaStream_t stream() { return launcher_.streams().front(); }

 private:
  Workspace() {
    fill_field<<<4096, block_threads, 0, stream()>>>(&input_[0].x, Field::values);
    fill_field<<<64, block_threads, 0, stream()>>>(table_.get(), Field::table_words);
    for (u32 first = Field::leaves; first != 0; first /= 2) {
      fill_tree<<<first / block_threads + 1, block_threads, 0, stream()>>>(tree_.get(), first);
    }
    check(cudaEventCreate(&start_));
    check(cudaEventCreate(&end_));
  }

  app::Launcher launcher_{hoststream::Backend::cuda};
  std::shared_ptr<uint4[]> input_ = launcher_.allocate<uint4>(Field::quads);
  std::shared_ptr<uint4[]> output_ = launcher_.allocate<uint4>(Field::quads);
  std::shared_ptr<u32[]> table_ = launcher_.allocate<u32>(Field::table_words);
  std::shared_ptr<Box[]> tree_ = launcher_.allocate<Box>(2 * Field::leaves);
  std::shared_ptr<Appending::Count[]> counts_ =
      launcher_.allocate<Appending::Count>(Appending::lists);
  std::shared_ptr<uint2[]> hits_ = launcher_.allocate<uint2>(Appending::lists * Appending::room);
  cudaEvent_t start_ = nullptr;
  cudaEvent_t end_ = nullptr;
};

/// Counts the hits that arrive, as long as they are hits.
struct HitCounter {
  void operator()(const Hit& hit) { count += hit.value < limit ? 1 : 0; }
  void operator()(const WideHit& hit) {
    count += hit.value < limit && ~hit.complement == (u64{hit.index} << 32 | hit.value) ? 1 : 0;
  }
  void operator()(hoststream::Message message) {
    Hit hit{};
    std::memcpy(&hit, message.data(), sizeof hit);
    (*this)(hit);
  }
  void require(u64 hits) {
    if (std::exchange(count, 0) != hits) throw std::runtime_error("hits were lost or changed");
  }

  u32 limit;
  u64 count = 0;
};

template <class Kernel, class Out>
Figures steady_cost(const Setup& setup, hoststream::Overflow overflow, double seconds = brief) {
  Workspace& space = Workspace::get();
  const Field field = space.field<Kernel>(setup.offered, seconds);
  HitCounter counter{field.limit};
  hoststream::Channel<typename Out::Record> channel(
      {.mode = setup.mode, .partitions = setup.partitions, .overflow = overflow});
  channel.subscribe(std::ref(counter));
  Out out{};
  out.out = channel.writer();

  std::vector<double> alone;
  std::vector<double> pushing;
  u64 hits = 0;
  for (int turn = 0; turn < 5; ++turn) {
    const Workspace::Baseline baseline = space.append<Kernel>(field);
    hits = baseline.hits;
    alone.push_back(baseline.seconds);
    pushing.push_back(space.run<Kernel>(field, out));
    channel.drain(space.stream());
    counter.require(hits);
  }
  return {{"slowdown", quantile(pushing, 0.5) / quantile(alone, 0.5)},
          {"mrecords_per_s", static_cast<double>(hits) / quantile(alone, 0.5) / 1e6},
          {"registers", registers(find_hits<Kernel, Out>)},
          {"registers_without", registers(find_hits<Kernel, Appending>)}};
}

template <class Kernel>
Figures check_cost(const Setup& /*setup*/) {
  Workspace& space = Workspace::get();
  const Field field = space.field<Kernel>(0, brief);
  hoststream::Log log;
  std::vector<double> alone;
  std::vector<double> checking;
  for (int turn = 0; turn < 5; ++turn) {
    alone.push_back(space.append<Kernel>(field).seconds);
    checking.push_back(space.run<Kernel>(field, Checking{log.logger()}));
  }
  log.finish(space.stream());
  if (log.failed_checks() != 0) throw std::runtime_error("a check has failed");
  return {{"slowdown", quantile(checking, 0.5) / quantile(alone, 0.5)},
          {"registers", registers(find_hits<Kernel, Checking>)},
          {"registers_without", registers(find_hits<Kernel, Appending>)}};
}

/// The callback stands still until the ring has been full for a while. The time from then on is
/// set against the baseline's time for the share of the hits that was still to come.
template <class Kernel>
Figures cost_after_stall(const Setup& setup) {
  constexpr double publications_in_ring = 262'144;
  Workspace& space = Workspace::get();
  const Field field = space.field<Kernel>(setup.offered, 0.09);
  const Workspace::Baseline baseline = space.append<Kernel>(field);

  HitCounter counter{field.limit};
  double resumed = 0;
  hoststream::Channel<Hit> channel({.mode = setup.mode});
  channel.subscribe([&](const Hit& hit) {
    if (resumed == 0) {
      spin_until(
          [&, turn = 0U]() mutable { return ++turn % 4096 == 0 && channel.stats().fill == 1; });
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      resumed = now();
    }
    counter(hit);
  });
  space.run<Kernel>(field, Pushing{channel.writer()});
  const double ended = now();
  channel.finish();
  counter.require(baseline.hits);
  const auto hits = static_cast<double>(baseline.hits);
  return {{"slowdown", (ended - resumed) / (baseline.seconds * (1 - publications_in_ring / hits))},
          {"mrecords_per_s", hits / baseline.seconds / 1e6}};
}

template <class Kernel>
void add_cases(std::vector<Case>& cases, const std::string& kernel) {
  const auto add = [&](const char* contender, std::initializer_list<int> millions,
                       Figures (*run)(const Setup&),
                       hoststream::Mode mode = hoststream::Mode::zerocopy) {
    for (const int rate : millions) {
      cases.push_back(
          {"hits",
           contender,
           kernel + ", " + std::to_string(rate) + " M/s",
           {.mode = mode, .record_bytes = sizeof(Hit), .partitions = 1, .offered = rate * 1e6},
           run});
    }
  };
  constexpr auto block = hoststream::Overflow::block;
  const auto push = [](const Setup& s) { return steady_cost<Kernel, Pushing>(s, block); };
  add("push", {0, 2, 20, 60, 190}, push);
  add("relaxed", {0, 20, 60, 190},
      [](const Setup& s) { return steady_cost<Kernel, PushingRelaxed>(s, block); });
  add("relaxed, 16 B", {0, 20, 190},
      [](const Setup& s) { return steady_cost<Kernel, PushingWideRelaxed>(s, block); });
  if constexpr (std::is_same_v<Kernel, Walk>) {
    // In a single pass of 0.15 ms, the kernel's end waits for the pushes of its last threads.
    add("push, one pass", {0, 10, 20, 60},
        [](const Setup& s) { return steady_cost<Kernel, Pushing>(s, block, 0); });
    add("relaxed, one pass", {10, 60, 190},
        [](const Setup& s) { return steady_cost<Kernel, PushingRelaxed>(s, block, 0); });
  }
  add("relaxed, sustained", {190},
      [](const Setup& s) { return steady_cost<Kernel, PushingRelaxed>(s, block, sustained); });
  add("relaxed, 16 B, sustained", {190},
      [](const Setup& s) { return steady_cost<Kernel, PushingWideRelaxed>(s, block, sustained); });
  add("batch push", {12}, push, hoststream::Mode::batch);
  add("push under drop", {12},
      [](const Setup& s) { return steady_cost<Kernel, Pushing>(s, hoststream::Overflow::drop); });
  add("push, 4 partitions", {12},
      [](const Setup& s) { return steady_cost<Kernel, Pushing>(s, block); });
  cases.back().setup.partitions = 4;
  add("push, not inlined", {12},
      [](const Setup& s) { return steady_cost<Kernel, PushingInHelper>(s, block); });
  add("message", {12},
      [](const Setup& s) { return steady_cost<Kernel, SendingMessages>(s, block); });
  add("check", {0}, check_cost<Kernel>);
  if constexpr (Kernel::threads == fills_the_gpu || std::is_same_v<Kernel, Map>) {
    add("push after a stall", {12}, cost_after_stall<Kernel>);
  }
  if constexpr (Kernel::threads == fills_the_gpu) {
    add("push until stopped", {12},
        [](const Setup& s) { return steady_cost<Kernel, PushingUntilStopped>(s, block); });
    add("buffered", {12, 380},
        [](const Setup& s) { return steady_cost<Kernel, Staging>(s, block); });
  }
}

}  // namespace

std::vector<Case> plan_hit_costs() {
  std::vector<Case> cases;
  add_cases<Scan>(cases, "scan");
  add_cases<Lookup>(cases, "lookup");
  add_cases<Search>(cases, "search");
  add_cases<Map>(cases, "map");
  add_cases<Cached>(cases, "cached");
  add_cases<Walk>(cases, "walk");
  add_cases<Probe>(cases, "probe");
  add_cases<March>(cases, "march");
  return cases;
}

}  // namespace bench
