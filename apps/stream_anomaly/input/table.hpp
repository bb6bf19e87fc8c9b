#pragma once

#include "stream_anomaly/input/decoder.hpp"
#include "stream_anomaly/input/header.hpp"

namespace anomaly {

/// Turns the bytes of one CSV file into readings, each as soon as its line has ended. How the bytes
/// are cut up makes no difference.
///
/// Any member may throw Malformed, once the readings before that line have been passed on. After
/// that, only `report` may be called.
class Table {
 public:
  /// The listener must outlive the table.
  Table(Dialect dialect, const Listener& listener);

  void feed(std::string_view bytes, bool last = false);
  /// No more bytes are coming for now, so it warns if there is still no header.
  void pause();
  /// Returns false if the input has not proved readable: it was empty, or rows were skipped.
  bool finish();

  /// Gives the counts of the rows that were skipped.
  void report() const;

 private:
  /// Counts rows of one kind. The first few, as many as `named`, get a warning of their own.
  struct Tally {
    const char* kind;
    std::uint64_t named, count = 0, first_line = 0;
  };

  void read_line(Line line);
  bool skip_comment(const Line& line);
  bool take_header(const Splitter& row, bool only_complete);
  void use(const Header& header, std::uint64_t line);
  void read_row(const Splitter& row, const Line& line);
  void compare_with_others(const Splitter& row);
  void reject(const BadRow& row);
  void note(Tally& tally, std::uint64_t line, const std::string& text = "");

  Dialect dialect_;
  const Listener& listener_;
  Decoder decoder_;
  Lines lines_;
  HeaderSearch search_{dialect_};
  Header header_;
  std::optional<Splitter> row_;  // There is one from the first header on.
  DecimalMark decimal_mark_{dialect_.decimal_mark};
  std::vector<double> missing_numbers_;
  Reading reading_;
  // What the rows are like: the first's width under this header, and the first's timestamp.
  std::size_t width_ = 0;
  std::string timestamp_;
  std::uint64_t width_line_ = 0, timestamp_line_ = 0;
  bool warned_of_header_ = false, any_text_ = false, any_row_ = false;
  Tally missing_{" with an empty, NaN or --missing value", 0};
  Tally commented_{" commented out with #", 0};
  Tally bad_{" that could not be read", 5};
};

}  // namespace anomaly
