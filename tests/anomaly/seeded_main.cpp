// Usage: anomaly_fuzz_seeded RUNS [FOLDER]
// Gives the fuzz target damaged files, the same ones each time. With a folder, it also saves them
// there, as a corpus for libFuzzer.
#include <fstream>
#include <iostream>
#include <random>
#include <string>

#include "fuzz_target.hpp"

namespace {

constexpr std::string_view files[] = {
    "timestamp,value\n1,2.5\n2,-3e4\n3,NaN\n4,\n5,\"1,234.5\"\n6,\"1,234\"\n",
    "Title\r\n\r\nValue;SERIES;timestamp;note\r\n1,234;a;=1;\r\n7;\"b\r\n\"\"c\";2\r\n1,5;a;3;x",
    "\xef\xbb\xbfseries\t timestamp \tvalue\r@a\t-1\t1 234,5\r\t\t\r+b\t2\t1.234.567\r",
    "timestamp;value\n1;1.234\n2;5.678\ntimestamp;value\n3;NA\n",
    "# host;timestamp;value\na;1:00;5 ms\n# a;1:01;6\nb;Mean\n#x,y\nvalue;timestamp\n7%;1:02.5\n"};

constexpr std::string_view words[] = {
    ",",      ";",      "\t",     "|",         "\"",      "\"\"", "\r",    "\n",
    "\r\n",   " ",      ".",      "-",         "+",       "=",    "'",     "0",
    "123",    "e308",   "e-400",  "inf",       "nan",     ",000", "value", "series",
    "\u00a0", "\u2212", "\ufeff", "timestamp", {"\0", 1}, "\xd8", "#",     "\n#"};

std::string as_utf16(std::string_view latin1, bool big_endian) {
  std::string wide = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char c : latin1) wide += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return wide;
}

std::string damaged_file(std::mt19937& random) {
  std::string text(files[random() % std::size(files)]);
  const auto place = [&] { return random() % (text.size() + 1); };
  for (auto edits = random() % 4; edits != 0; --edits) {
    const std::size_t at = place();
    text.replace(at, random() % 3, words[random() % std::size(words)]);
  }
  if (random() % 500 == 0) text.insert(place(), 65500, 'x');
  if (random() % 4 == 0) text = as_utf16(text, random() % 2 == 0);
  if (random() % 8 == 0) text.erase(place(), 1);
  return std::string{static_cast<char>(random()), static_cast<char>(random())} + text;
}

}  // namespace

int main(int argc, char** argv) {
  const std::size_t runs = argc > 1 ? std::stoul(argv[1]) : 1000;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs are to repeat
  std::size_t readings = 0;
  for (std::size_t run = 0; run < runs; ++run) {
    const std::string input = damaged_file(random);
    if (argc > 2) std::ofstream(std::string(argv[2]) + "/seed" + std::to_string(run)) << input;
    readings += anomaly::check_reader(input);
  }
  std::cout << runs << " files gave " << readings << " readings\n";
  return readings > runs / 2 ? 0 : 1;  // Otherwise it has tested little but the header.
}
