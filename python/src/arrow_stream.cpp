// pyarrow answers every request after a stream's end or failure with the end, so a second scan
// would give an empty table. Only a wrapper of the C stream can tell the reader otherwise.
#include <array>
#include <cerrno>

#include "classes.hpp"

namespace hoststream::python {
namespace {

// The parts of Arrow's C interface that matter here. Arrow has frozen their layout.
struct ArrowArray {
  std::array<std::int64_t, 5> counts;
  std::array<void*, 3> contents;
  void* release;  ///< Null at the stream's end.
};
struct ArrowStream {
  int (*get_schema)(ArrowStream*, void*);
  int (*get_next)(ArrowStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowStream*);
  void (*release)(ArrowStream*);
  void* own;
};

struct Once {
  ArrowStream inner;
  bool ended = false;
  int error = 0;
};
Once& once(ArrowStream* stream) { return *static_cast<Once*>(stream->own); }

int get_next(ArrowStream* stream, ArrowArray* batch) {
  auto& [inner, ended, error] = once(stream);
  if (ended) return EINVAL;
  if (error == 0) error = inner.get_next(&inner, batch);
  ended = error == 0 && batch->release == nullptr;
  return error;
}

const char* get_last_error(ArrowStream* stream) {
  auto& [inner, ended, error] = once(stream);
  return ended ? "hoststream: this channel has been read already, and can be read only once"
               : inner.get_last_error(&inner);
}

int get_schema(ArrowStream* stream, void* schema) {
  return once(stream).inner.get_schema(&once(stream).inner, schema);
}

void release(ArrowStream* stream) {
  const std::unique_ptr<Once> last(&once(stream));
  last->inner.release(&last->inner);
  stream->release = nullptr;
}

}  // namespace

void bind_arrow_stream(nb::module_& module) {
  module.def("read_only_once", [](const Any& capsule) {
    auto* const stream =
        static_cast<ArrowStream*>(PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream"));
    if (stream == nullptr) throw nb::python_error();
    *stream = {get_schema, get_next, get_last_error, release, new Once{*stream}};
    return capsule;
  });
}

}  // namespace hoststream::python
