#include <array>
#include <stdexcept>

#include "backend/cuda_calls.hpp"
#include "frames/geometry.hpp"
#include "system/trace.hpp"

namespace hoststream::detail {
namespace {

/// Fills in the extent of an array, and checks its elements; their size, too, if that is 0.
void describe_array(const char* name, CopySide& side, std::size_t& element_bytes) {
  if (side.array == nullptr) return;
  cudaChannelFormatDesc format{};
  cudaExtent size{};
  check(cudaArrayGetInfo(&format, &size, nullptr, side.array), "cannot query a cudaArray");
  const std::size_t bytes = (format.x + format.y + format.z + format.w) / 8;
  if (element_bytes == 0) element_bytes = bytes;
  if (bytes != element_bytes) {
    throw std::invalid_argument(message("the ", name, " is an array with elements of ", bytes,
                                        " bytes, but the other side's have ", element_bytes));
  }
  const std::size_t height = size.height == 0 ? 1 : size.height;
  side.extent = size.depth == 0 ? frames::Extent(size.width, height)
                                : frames::Extent(size.width, height, size.depth);
}

/// CUDA knows the bounds of what it has allocated or pinned, and nothing of pageable memory.
void check_allocation(const char* name, const CopySide& side, const CopyPlan& plan,
                      const Rows& rows) {
  if (side.array != nullptr) return;
  using GetAttributes = int (*)(unsigned, const int*, void**, std::uintptr_t);
  static const auto get_attributes = driver_function<GetAttributes>("cuPointerGetAttributes");
  constexpr std::array wanted{11, 12};  // CU_POINTER_ATTRIBUTE_RANGE_START_ADDR and RANGE_SIZE
  std::uintptr_t start = 0;
  std::size_t size = 0;
  std::array<void*, 2> answers{&start, &size};
  const auto address = reinterpret_cast<std::uintptr_t>(side.data);
  if (get_attributes(wanted.size(), wanted.data(), answers.data(), address) != 0) return;
  if (address - start < size) check_room(name, plan, rows, size - (address - start));
}

cudaPitchedPtr pitched(const CopySide& side, const CopyPlan& plan, const Rows& rows) {
  if (side.array != nullptr) return {};
  return {side.data, rows.pitch, plan.row_bytes(), static_cast<std::size_t>(plan.extent.height)};
}

}  // namespace

void copy_elements(CopySide to, CopySide from, std::size_t element_bytes, Stream stream) {
  describe_array("destination", to, element_bytes);
  describe_array("source", from, element_bytes);
  const CopyPlan plan = plan_copy(to, from, element_bytes);
  if (plan.to.bytes == 0) return;
  current_device();
  check_allocation("destination", to, plan, plan.to);
  check_allocation("source", from, plan, plan.from);

  const TraceRange range("frames copy", plan.extent.size() * element_bytes);
  const bool arrays = to.array != nullptr || from.array != nullptr;
  if (!arrays && plan.to.pitch == plan.row_bytes() && plan.from.pitch == plan.row_bytes()) {
    check(cudaMemcpyAsync(to.data, from.data, plan.to.bytes, cudaMemcpyDefault, stream),
          "a copy failed");
    return;
  }
  cudaMemcpy3DParms copy{};
  copy.dstArray = to.array;
  copy.dstPtr = pitched(to, plan, plan.to);
  copy.srcArray = from.array;
  copy.srcPtr = pitched(from, plan, plan.from);
  // CUDA counts the width in elements if an array takes part, and else in bytes.
  copy.extent = {arrays ? static_cast<std::size_t>(plan.extent.width) : plan.row_bytes(),
                 static_cast<std::size_t>(plan.extent.height),
                 static_cast<std::size_t>(plan.extent.depth)};
  copy.kind = cudaMemcpyDefault;
  check(cudaMemcpy3DAsync(&copy, stream), "a copy failed");
}

}  // namespace hoststream::detail
