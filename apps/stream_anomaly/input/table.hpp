#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "stream_anomaly/input/decimals.hpp"
#include "stream_anomaly/input/decoder.hpp"
#include "stream_anomaly/input/dialect.hpp"
#include "stream_anomaly/input/header.hpp"
#include "stream_anomaly/input/lines.hpp"
#include "stream_anomaly/input/reading.hpp"

namespace anomaly {

/// Turns the bytes of one CSV file into readings, each as soon as its line has ended. How the bytes
/// are cut up makes no difference.
///
/// Any member may throw Malformed, once the readings before that line have been passed on. After
/// that, only `report_skipped` may be called.
class Table {
 public:
  /// Both must outlive the table.
  Table(const Dialect& dialect, const Listener& listener);

  void feed(std::string_view bytes) { read(bytes, false); }
  /// No more bytes are coming for now, so nothing may wait for them.
  void pause();
  void finish();

  /// Warns of the rows that had no value, if there were any.
  void report_skipped() const;

 private:
  struct Body {
    Body(Header found, char decimal_mark, const Listener& listener);
    Header header;
    Splitter row;
    Decimals decimals;
  };

  void read(std::string_view bytes, bool last);
  void read_text(std::string_view text);
  void read_line(const Line& line);
  void read_row(Body& body);

  const Dialect& dialect_;
  const Listener& listener_;
  Decoder decoder_;
  Lines lines_;
  HeaderSearch search_;
  std::optional<Body> body_;
  Number number_;
  bool warned_of_header_ = false;
  std::uint64_t skipped_ = 0;
  std::uint64_t first_skipped_ = 0;
};

}  // namespace anomaly
