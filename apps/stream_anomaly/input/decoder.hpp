#pragma once

#include <iconv.h>

#include <string>
#include <string_view>

namespace anomaly {

/// Turns a stream that starts with a byte-order mark into UTF-8. Any other passes unchanged.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder();

  /// The text that these bytes complete, valid until the next call. `last` says that none follow.
  std::string_view decode(std::string_view bytes, bool last);

  /// Empty, or why the stream cannot be read beyond the text returned so far.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  bool find_encoding(bool last);
  void convert(bool last);

  bool started_ = false;
  const char* encoding_ = nullptr;
  iconv_t converter_ = nullptr;
  std::string waiting_;
  std::string text_;
  std::string problem_;
};

}  // namespace anomaly
