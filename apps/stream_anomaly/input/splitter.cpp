#include "stream_anomaly/input/splitter.hpp"

#include <new>

#include "stream_anomaly/input/malformed.hpp"
#include "stream_anomaly/input/text.hpp"

namespace anomaly {

Splitter::Splitter(char delimiter) : delimiter_(delimiter) {
  // Without CSV_STRICT, one stray quote would swallow the rows after it.
  csv_init(&parser_, CSV_STRICT | CSV_REPALL_NL);
  csv_set_delim(&parser_, delimiter_);
  csv_set_blk_size(&parser_, 4096);
}

bool Splitter::add(const Line& line) {
  if (!open_) {
    open_ = true;
    line_ = line.number;
    bytes_ = 0;
    text_.clear();
    ends_.clear();
  }
  bytes_ += line.text.size();
  if (bytes_ - 1 > max_row_bytes) {
    start_afresh();
    throw Malformed(line_, "the row is longer than the limit of " + std::to_string(max_row_bytes) +
                               " bytes; is a quote not closed?");
  }

  const auto on_field = [](void* text, std::size_t size, void* context) noexcept {
    auto& self = *static_cast<Splitter*>(context);
    self.text_.append(static_cast<const char*>(text), size);
    self.ends_.push_back(self.text_.size());
  };
  const auto on_row = [](int /*terminator*/, void* context) noexcept {
    static_cast<Splitter*>(context)->open_ = false;
  };
  const std::string_view text = line.text;
  if (csv_parse(&parser_, text.data(), text.size(), on_field, on_row, this) == text.size())
    return !open_;
  if (csv_error(&parser_) != CSV_EPARSE) throw std::bad_alloc();
  start_afresh();
  const std::string cause = "a quote is out of place in field " + std::to_string(size() + 1) +
                            "; put quotes around the whole field, and double those inside it";
  // Over several lines, an open quote may have swallowed sound rows.
  if (line.number == line_) throw BadRow(line_, cause);
  throw Malformed(line_, cause);
}

bool Splitter::try_add(const Line& line) try {
  return add(line) && size() != 0;
} catch (const Malformed&) {
  return false;
}

void Splitter::finish() const {
  const std::string field = "field " + std::to_string(size() + 1);
  if (open_) throw Malformed(line_, "the quote that opens " + field + " is not closed");
}

bool Splitter::blank_from(std::size_t field) const {
  for (; field < size(); ++field) {
    if (!unpadded((*this)[field]).empty()) return false;
  }
  return true;
}

void Splitter::start_afresh() {
  csv_fini(&parser_, nullptr, nullptr, nullptr);
  open_ = false;
}

}  // namespace anomaly
