// What must hold of stream_anomaly's reader and its output fields, whatever the bytes.
#include "fuzz_target.hpp"

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "stream_anomaly/input/table.hpp"
#include "stream_anomaly/output_field.hpp"

namespace anomaly {
namespace {

void require(bool holds, const char* property) {
  if (holds) return;
  std::fprintf(stderr, "does not hold: %s\n", property);
  std::abort();
}

struct Kept {
  std::uint64_t line;
  std::string series;
  std::string timestamp;
  std::string value_text;
  double value;
  bool operator==(const Kept&) const = default;
};

struct Outcome {
  std::vector<Kept> readings;
  std::string warnings;
  std::string error;
  bool operator==(const Outcome&) const = default;
};

Outcome read(std::string_view bytes, const Dialect& dialect, std::size_t piece, bool pauses) {
  Outcome outcome;
  const Listener listener{[&](const Reading& row) {
                            outcome.readings.push_back({row.line, row.series, row.timestamp,
                                                        row.number.text, row.number.value});
                          },
                          [&](std::uint64_t line, const std::string& text) {
                            outcome.warnings += std::to_string(line) + text;
                          }};
  Table table(dialect, listener);
  try {
    for (std::size_t at = 0; at < bytes.size(); at += piece) {
      // A buffer of its own, so that AddressSanitizer sees a view that outlives the call.
      const std::string_view part = bytes.substr(at, piece);
      const std::vector<char> copy(part.begin(), part.end());
      table.feed({copy.data(), copy.size()});
      if (pauses) table.pause();
    }
    table.finish();
  } catch (const Malformed& error) {
    require(error.line >= 1 && error.line <= bytes.size() + 1, "an error names a line");
    require(outcome.readings.empty() || outcome.readings.back().line < error.line,
            "no reading follows an error");
    outcome.error = std::to_string(error.line) + error.what();
  }
  table.report();
  return outcome;
}

void check_readings(const Outcome& outcome) {
  std::uint64_t line = 0;
  for (const Kept& row : outcome.readings) {
    require(row.line > line, "readings keep their order");
    line = row.line;
    char* end = nullptr;
    require(std::isfinite(row.value) && std::strtod(row.value_text.c_str(), &end) == row.value &&
                *end == '\0',
            "the printed value is the scored one");
    require(row.value_text.find_first_not_of("0123456789.eE+-") == std::string::npos,
            "the printed value needs no quotes");
    require(!row.timestamp.empty() && row.timestamp.size() <= max_field_bytes &&
                row.series.size() <= max_field_bytes,
            "fields keep to their limit");
  }
}

void check_field(const std::string& text) {
  std::string line;
  append_field(line, text);
  line += ",end\n";
  Splitter row(',');
  require(row.add({line, 1}) && row.size() == 2, "a printed field is one field");
  require(row[0] == text || row[0] == "'" + text, "a printed field reads back");
  require(row[0].size() < 2 || (row[0][0] != '=' && row[0][0] != '@'), "no formula is printed");
}

}  // namespace

std::size_t check_reader(std::string_view input) {
  if (input.size() < 2) return 0;
  const auto flags = static_cast<unsigned char>(input[0]);
  const std::size_t piece = 1 + static_cast<unsigned char>(input[1]) % 16;
  const std::string_view bytes = input.substr(2);
  Dialect dialect;
  dialect.decimal_mark = "\0\0.,"[flags % 4];
  if ((flags & 4) != 0) dialect.missing = {"NA", "7"};
  dialect.skip_bad_rows = (flags & 128) != 0;
  dialect.hash_lines = static_cast<Dialect::Hash>(piece % 3);
  dialect.keep_unlike_rows = piece % 2 == 0;
  if ((flags & 24) == 24) dialect.header = "timestamp;value";
  if ((flags & 120) == 96) dialect.series_column = "series";

  const Outcome whole = read(bytes, dialect, input.size(), false);
  require(read(bytes, dialect, piece, false) == whole, "cutting the bytes up changes nothing");
  check_readings(whole);
  check_readings(read(bytes, dialect, piece, true));
  for (const Kept& row : whole.readings) {
    check_field(row.series);
    check_field(row.timestamp);
  }
  return whole.readings.size();
}

}  // namespace anomaly

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  anomaly::check_reader({reinterpret_cast<const char*>(data), size});
  return 0;
}
