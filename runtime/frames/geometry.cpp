#include "frames/geometry.hpp"

#include <stdexcept>

#include "system/text.hpp"

namespace hoststream::detail {
namespace {

using frames::Extent;

template <class... Parts>
void require(bool valid, const Parts&... parts) {
  if (!valid) throw std::invalid_argument(message(parts...));
}

/// The same for a message that costs something to make, on the path of every copy.
template <class Text>
void require_lazily(bool valid, Text text) {
  if (!valid) throw std::invalid_argument(text());
}

Rows rows_of(const char* side, Extent extent, std::size_t element_bytes, std::size_t pitch) {
  require_lazily(extent.width >= 0 && extent.height >= 0 && extent.depth >= 0, [&] {
    return message("the extent is ", extent_text(extent), "; allowed: no negative sizes");
  });
  std::size_t row = 0;
  std::size_t count = 0;
  std::size_t bytes = 0;
  const bool overflows = __builtin_mul_overflow(extent.width, element_bytes, &row) ||
                         __builtin_mul_overflow(extent.height, extent.depth, &count) ||
                         __builtin_mul_overflow(count, pitch != 0 ? pitch : row, &bytes);
  require_lazily(!overflows && bytes <= PTRDIFF_MAX, [&] {
    return message("the ", side, " of ", extent_text(extent),
                   " elements is larger than any memory");
  });
  require(pitch == 0 || pitch >= row, "pitch_bytes of the ", side, " is ", pitch, ", but a row of ",
          extent.width, " elements has ", row,
          " bytes. A pitch counts bytes, and an extent elements.");
  if (pitch == 0) pitch = row;
  return {pitch, row == 0 || count == 0 ? 0 : bytes - (pitch - row)};
}

Extent extent_of_copy(const CopySide& to, const CopySide& from) {
  if (to.extent && from.extent) {
    const Extent a = *to.extent;
    const Extent b = *from.extent;
    require_lazily(a.width == b.width && a.height == b.height && a.depth == b.depth, [&] {
      return message("cannot copy ", extent_text(b), " elements to ", extent_text(a));
    });
  }
  if (to.extent) return *to.extent;
  if (from.extent) return *from.extent;
  if (from.elements) return {*from.elements, 1};
  if (to.elements) return {*to.elements, 1};
  throw std::invalid_argument(message("a copy between two pointers has no size: make one a View"));
}

}  // namespace

std::string extent_text(Extent extent) {
  const std::string plane = std::to_string(extent.width) + " x " + std::to_string(extent.height);
  return extent.volume || extent.depth != 1 ? plane + " x " + std::to_string(extent.depth) : plane;
}

void check_texture(TexelFormat format, Extent extent, const frames::TextureOptions& options) {
  using namespace frames;
  require(extent.width >= 1 && extent.height >= 1 && extent.depth >= 1, "the extent is ",
          extent_text(extent), "; allowed: 1 or more in each direction");
  require(extent.volume || extent.depth == 1, "the extent is ", extent_text(extent),
          ", but `volume` is false; make it with Extent(width, height, depth)");
  rows_of("texture", extent, format.bytes(), 0);
  require(options.storage <= frames::Storage::pitched && options.filter <= Filter::linear &&
              options.read <= Read::as_stored && options.edge <= Edge::zero,
          "a texture option has a value that its enum does not name");
  require(!extent.volume || options.storage == frames::Storage::array,
          "pitched storage is 2-D, but the extent is ", extent_text(extent),
          "; use Storage::array");
  require(format.number == TexelFormat::floating || options.read == Read::as_float ||
              options.filter == Filter::point,
          "integer texels cannot be filtered as stored; use Read::as_float or Filter::point");
}

void check_queue(const frames::QueueOptions& options) {
  require(options.slots >= 2 && options.slots <= 64, "slots is ", options.slots,
          "; allowed: 2 to 64");
  require(options.history >= 0 && options.history <= 64, "history is ", options.history,
          "; allowed: 0 to 64");
}

CopyPlan plan_copy(const CopySide& to, const CopySide& from, std::size_t element_bytes) {
  const Extent extent = extent_of_copy(to, from);
  const auto check = [&](const char* name, const CopySide& side) {
    const Rows rows = rows_of(name, extent, element_bytes, side.pitch_bytes);
    const std::size_t elements = side.elements.value_or(extent.size());
    require_lazily(elements == extent.size(), [&] {
      return message("the ", name, " has ", elements, " elements, but the other side has ",
                     extent.size(), " (", extent_text(extent), ")");
    });
    require(side.data != nullptr || side.array != nullptr || rows.bytes == 0, "the ", name,
            " of a copy is null");
    return rows;
  };
  return {extent, element_bytes, check("destination", to), check("source", from)};
}

void check_room(const char* side, const CopyPlan& plan, const Rows& rows, std::size_t available) {
  require_lazily(rows.bytes <= available, [&] {
    return message("the ", side, " has ", available, " bytes up to the end of its allocation, but ",
                   extent_text(plan.extent), " elements of ", plan.element_bytes, " bytes need ",
                   rows.bytes,
                   available == plan.extent.size() ? ". Was it allocated without sizeof?" : "");
  });
}

}  // namespace hoststream::detail
