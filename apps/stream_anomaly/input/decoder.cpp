#include "stream_anomaly/input/decoder.hpp"

#include <cerrno>
#include <cstdint>

namespace anomaly {
namespace {

using namespace std::string_view_literals;

struct Mark {
  std::string_view bytes;
  const char* encoding;  ///< Null if there is nothing to convert.
};

// UTF-32LE's mark starts with UTF-16LE's, so it comes first.
constexpr Mark marks[] = {{"\xef\xbb\xbf"sv, nullptr},
                          {"\xff\xfe\0\0"sv, "UTF-32LE"},
                          {"\0\0\xfe\xff"sv, "UTF-32BE"},
                          {"\xff\xfe"sv, "UTF-16LE"},
                          {"\xfe\xff"sv, "UTF-16BE"}};

}  // namespace

Decoder::~Decoder() {
  if (converter_ != nullptr) iconv_close(converter_);
}

std::string_view Decoder::decode(std::string_view bytes, bool last) {
  if (started_ && encoding_ == nullptr) return bytes;
  waiting_ += bytes;
  started_ = started_ || find_encoding(last);
  if (!started_ || !problem_.empty()) return {};
  if (encoding_ == nullptr) return waiting_;
  convert(last);
  return text_;
}

bool Decoder::find_encoding(bool last) {
  for (const Mark& mark : marks) {
    if (waiting_.starts_with(mark.bytes)) {
      waiting_.erase(0, mark.bytes.size());
      encoding_ = mark.encoding;
      break;
    }
    if (!last && mark.bytes.starts_with(waiting_)) return false;
  }
  if (encoding_ == nullptr) return true;
  converter_ = iconv_open("UTF-8", encoding_);
  if (reinterpret_cast<std::intptr_t>(converter_) == -1) {
    converter_ = nullptr;
    problem_ = std::string("this system's iconv cannot read ") + encoding_ + "; save it as UTF-8";
  }
  return true;
}

void Decoder::convert(bool last) {
  text_.resize(2 * waiting_.size());
  char* from = waiting_.data();
  char* to = text_.data();
  std::size_t left = waiting_.size();
  std::size_t room = text_.size();
  if (iconv(converter_, &from, &left, &to, &room) == static_cast<std::size_t>(-1)) {
    if (errno != EINVAL) {
      problem_ = std::string("this is not valid ") + encoding_;
    } else if (last) {
      problem_ = std::string("the input ends inside a ") + encoding_ + " character";
    }
  }
  text_.resize(text_.size() - room);
  waiting_.erase(0, waiting_.size() - left);
}

}  // namespace anomaly
