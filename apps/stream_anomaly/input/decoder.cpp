#include "stream_anomaly/input/decoder.hpp"

#include <unicode/unistr.h>

namespace anomaly {

std::string_view Decoder::decode(std::string_view bytes, bool last) {
  UErrorCode status = U_ZERO_ERROR;
  if (!encoding_) {
    bytes = start_ += bytes;
    if (bytes.size() < 4 && !last) return {};
    int mark = 0;
    const char* name =
        ucnv_detectUnicodeSignature(start_.data(), std::min<int>(start_.size(), 4), &mark, &status);
    bytes.remove_prefix(mark);
    encoding_ = name != nullptr ? name : "UTF-8";
    converter_.adoptInstead(ucnv_open(encoding_->c_str(), &status));
    ucnv_setToUCallBack(converter_.getAlias(), UCNV_TO_U_CALLBACK_STOP, {}, {}, {}, &status);
  }
  if (encoding_ == "UTF-8") return bytes;

  std::u16string wide(bytes.size() + 2, 0);
  char16_t* to = wide.data();
  const char* from = bytes.data();
  ucnv_toUnicode(converter_.getAlias(), &to, to + wide.size(), &from, from + bytes.size(), nullptr,
                 static_cast<UBool>(last), &status);
  if (status > U_ZERO_ERROR) problem = "this is not valid " + *encoding_;
  if (status == U_TRUNCATED_CHAR_FOUND)
    problem = "the input ends inside a " + *encoding_ + " character";
  text_.clear();
  return icu::UnicodeString(wide.data(), to - wide.data()).toUTF8String(text_);
}

}  // namespace anomaly
