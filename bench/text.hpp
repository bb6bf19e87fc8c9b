// How the reports write numbers.
#pragma once

#include <iomanip>
#include <sstream>
#include <string>

namespace bench {

/// With about three significant digits.
inline std::string rounded(double value) {
  const int decimals = value >= 100 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3;
  std::ostringstream out;
  out << std::fixed << std::setprecision(decimals) << value;
  return out.str();
}

/// Joins the parts. A fraction gets one decimal.
template <class... Parts>
std::string sentence(const Parts&... parts) {
  std::ostringstream out;
  out << std::fixed << std::setprecision(1);
  (out << ... << parts);
  return out.str();
}

}  // namespace bench
