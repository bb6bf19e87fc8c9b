#pragma once

#include <algorithm>
#include <functional>
#include <hoststream/detail/host/field.hpp>
#include <memory>
#include <vector>

namespace hoststream::detail {

/// The bytes of a record that belong to no field. They hold whatever was on the kernel's stack.
class Padding {
 public:
  explicit Padding(const Field& record) : mask_(record.bytes) {
    keep(record, 0);
    if (std::ranges::count(mask_, 0) == 0) mask_.clear();
    // A mask of many records lets the compiler use vectors.
    for (std::size_t at = 0; !mask_.empty() && (mask_.size() < 4096 || at % record.bytes != 0);
         ++at)
      mask_.push_back(mask_[at]);
  }

  [[nodiscard]] bool exists() const { return !mask_.empty(); }

  /// A copy of whole records, with zeros as padding.
  [[nodiscard]] std::unique_ptr<unsigned char[]> zeroed(const unsigned char* from,
                                                        std::size_t bytes) const {
    auto copy = std::make_unique_for_overwrite<unsigned char[]>(bytes);
    for (std::size_t at = 0; at < bytes; at += mask_.size()) {
      const std::size_t end = std::min(bytes, at + mask_.size());
      std::transform(from + at, from + end, mask_.data(), copy.get() + at, std::bit_and());
    }
    return copy;
  }

 private:
  void keep(const Field& field, std::size_t start) {
    if (!field.scalar.empty()) return void(std::fill_n(mask_.data() + start, field.bytes, 0xff));
    std::size_t element_bytes = field.bytes;
    for (const std::size_t extent : field.shape) element_bytes /= extent;
    for (std::size_t at = start; at < start + field.bytes; at += element_bytes) {
      for (const Field& member : field.members) keep(member, at + member.offset);
    }
  }

  std::vector<unsigned char> mask_;
};

}  // namespace hoststream::detail
