// Recordings that numpy.load opens. Link the CMake target hoststream::npy.
#pragma once

#include <filesystem>
#include <hoststream/sink.hpp>
#include <memory>

namespace hoststream {

/// Fields are only ever appended, so designated initializers stay valid.
struct NpyOptions {
  /// Replaces a file that is there, unless another sink is writing it.
  bool overwrite = false;
};

namespace detail {
std::shared_ptr<RawSink> open_npy(const std::filesystem::path& path, const Field& record,
                                  const NpyOptions& options);
}

/// Creates a .npy file, or throws Error. From then on the file always opens and holds whole
/// records, even if the process is killed or the disk fills up.
template <class T>
[[nodiscard]] Sink<T> npy_sink(const std::filesystem::path& path, const NpyOptions& options = {}) {
  return Sink<T>(detail::open_npy(path, detail::field_of<T>(), options));
}

}  // namespace hoststream
