// Channels in contexts that the driver API has made, and in green contexts.
#include <cuda.h>

#include <hoststream/launch.cuh>

#include "backend/cuda_calls.hpp"
#include "support/slices.cuh"

/// The tests do not link to the driver, so that they start on a machine without one.
#define DRIVER(name) \
  reinterpret_cast<decltype(&(name))>(hoststream::detail::driver_symbol(#name, CUDA_VERSION))
#define REQUIRE_DRIVER(call) REQUIRE((call) == CUDA_SUCCESS)

namespace {

__global__ void note_multiprocessor(u32* used) {
  u32 index = 0;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(index));
  used[index] = 1;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  REQUIRE_DRIVER(DRIVER(cuCtxGetCurrent)(&context));
  return context;
}

/// Makes a context current, and destroys it in the end.
class OwnContext {
 public:
  OwnContext() {
    using Create = CUresult (*)(CUcontext*, unsigned, CUdevice);  // As CUDA 11.0 has it.
    const auto create =
        reinterpret_cast<Create>(hoststream::detail::driver_symbol("cuCtxCreate", 11000));
    REQUIRE_DRIVER(create(&context_, 0, 0));
  }
  OwnContext(const OwnContext&) = delete;
  OwnContext& operator=(const OwnContext&) = delete;
  ~OwnContext() { DRIVER(cuCtxDestroy)(context_); }

 private:
  CUcontext context_ = nullptr;
};

/// A plain launch and a Resident both work in the current context, which stays current.
void check_current_context() {
  CUcontext before = current_context();
  Rig<>().check_round_trip(10, Path::plain);
  SlicedRelay relay;
  relay.ledger.listen_to(relay.channel);
  relay.start();
  CHECK(relay.slices.eventually_rises_by(3));
  relay.ask();
  relay.check_answered();
  CHECK(current_context() == before);
}

}  // namespace

TEST_SUITE_BEGIN("gpu-contexts");

TEST_CASE("channels work in one context after another, also once those are destroyed") {
  if (!in_own_process()) return;
  REQUIRE_CUDA(cudaSetDevice(0));
  check_current_context();
  for (int round = 0; round < 3; ++round) {
    const OwnContext context;
    check_current_context();
  }
  CHECK(hoststream::trim_cache() > 0);
  check_current_context();
}

TEST_CASE("a channel goes on, and finishes, while another context is current") {
  if (!in_own_process()) return;
  REQUIRE_CUDA(cudaSetDevice(0));
  SlicedRelay relay;
  relay.ledger.listen_to(relay.channel);
  relay.start();
  const OwnContext context;
  check_current_context();
  relay.ask();
  Feed<Item>(relay.channel).close();
  relay.check_answered();
}

// Before CUDA 12.5, the runtime cannot look a driver function up by its version.
#if CUDA_VERSION >= 12050
TEST_CASE("channels work in green contexts, whose multiprocessors bound a resident grid") {
  if (!in_own_process()) return;
  REQUIRE_CUDA(cudaSetDevice(0));
  CUcontext primary = current_context();
  for (int round = 0; round < 2; ++round) {
    CUdevResource whole{};
    CUdevResource part{};
    unsigned parts = 1;
    CUdevResourceDesc description = nullptr;
    CUgreenCtx green = nullptr;
    CUcontext context = nullptr;
    REQUIRE_DRIVER(DRIVER(cuDeviceGetDevResource)(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
    REQUIRE_DRIVER(DRIVER(cuDevSmResourceSplitByCount)(&part, &parts, &whole, nullptr, 0, 8));
    REQUIRE_DRIVER(DRIVER(cuDevResourceGenerateDesc)(&description, &part, 1));
    REQUIRE_DRIVER(DRIVER(cuGreenCtxCreate)(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    REQUIRE_DRIVER(DRIVER(cuCtxFromGreenCtx)(&context, green));
    REQUIRE_DRIVER(DRIVER(cuCtxSetCurrent)(context));

    CHECK(hoststream::resident_blocks(note_multiprocessor, 32) == part.sm.smCount - 1);
    check_current_context();
    {
      constexpr int most = 1024;
      u32* used = mapped<u32>(most);
      Channel<Item> channel(under_test());
      const Resident resident(channel, [&](cudaStream_t stream) {
        note_multiprocessor<<<most, 32, 0, stream>>>(used);
      });
      channel.finish();
      CHECK(std::count(used, used + most, 1) <= part.sm.smCount);
    }
    {
      Rig<> rig;  // Its stream is the green context's.
      REQUIRE_DRIVER(DRIVER(cuCtxSetCurrent)(primary));
      rig.check_round_trip(10, Path::plain);
    }
    REQUIRE_DRIVER(DRIVER(cuGreenCtxDestroy)(green));
    check_current_context();
  }
}
#endif

TEST_SUITE_END();
