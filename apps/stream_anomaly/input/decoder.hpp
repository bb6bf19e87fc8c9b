#pragma once

#include <unicode/ucnv.h>

#include <optional>
#include <string>
#include <string_view>

namespace anomaly {

/// Has ICU turn a stream that starts with a byte-order mark into UTF-8. Any other passes unchanged.
class Decoder {
 public:
  /// The text that these bytes complete, valid until the next call. `last` says that none follow.
  std::string_view decode(std::string_view bytes, bool last);

  /// Why the stream cannot be read beyond the text returned so far, if it cannot.
  std::optional<std::string> problem;

 private:
  std::optional<std::string> encoding_;  // Unknown until four bytes have come.
  icu::LocalUConverterPointer converter_;
  std::string start_;
  std::string text_;
};

}  // namespace anomaly
