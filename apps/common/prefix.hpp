// Rates as the programs write them.
#pragma once

#include <iomanip>
#include <sstream>
#include <string>

namespace app {

/// "1.23 G" for 1.23e9.
inline std::string with_prefix(double value) {
  const char* prefix = "";
  for (const char* next : {"k", "M", "G", "T"}) {
    if (value < 999.5) break;
    value /= 1000;
    prefix = next;
  }
  std::ostringstream out;
  out << std::setprecision(3) << value << ' ' << prefix;
  return out.str();
}

}  // namespace app
