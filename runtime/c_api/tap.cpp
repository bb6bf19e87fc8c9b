// The C functions of taps. They are part of hoststream::tap.
#include <hoststream/buffer.hpp>
#include <hoststream/detail/host/raw_tap.hpp>

#include "c_api/boundary.hpp"
#include "c_api/handles.hpp"
#include "c_api/options.hpp"

using namespace hoststream;
using namespace hoststream::c_api;

hoststream_status hoststream_tap_create(const hoststream_tap_options* options,
                                        hoststream_channel** tap) {
  return guarded([&] {
    auto& made = cleared(tap, "tap");
    made = new hoststream_channel{detail::open_tap(to_options(options)), HOSTSTREAM_MESSAGES};
  });
}

hoststream_status hoststream_tap_send(hoststream_channel* tap, hoststream_stream stream,
                                      const void* data, size_t size, uint64_t tag) {
  return hoststream_tap_send_strided(tap, stream, data, size, nullptr, nullptr, 0, tag);
}

hoststream_status hoststream_tap_send_strided(hoststream_channel* tap, hoststream_stream stream,
                                              const void* data, size_t element_size,
                                              const size_t* shape, const ptrdiff_t* strides,
                                              size_t axes, uint64_t tag) {
  return guarded([&] {
    require_array(shape, axes, "shape");
    require_array(strides, axes, "strides");
    detail::send_array(required(tap, "tap").raw, detail::resolved<false>(stream),
                       {data, element_size, {shape, axes}, {strides, axes}}, tag);
  });
}

hoststream_status hoststream_tap_max_size(const hoststream_channel* tap, size_t* size) {
  return guarded([&] {
    cleared(size, "size");
    *size = detail::largest_buffer(required(tap, "tap").raw);
  });
}

hoststream_status hoststream_records_buffers(const hoststream_records* records,
                                             hoststream_buffer* buffers) {
  return guarded([&] {
    const hoststream_records& given = required(records, "records");
    require_array(given.data, given.count, "the data of records");
    require_array(buffers, given.count, "buffers");
    for (const Buffer buffer : Records<Buffer>({.data = given.data, .count = given.count})) {
      *buffers++ = {buffer.bytes().data(), buffer.bytes().size(), buffer.tag()};
    }
  });
}
