#pragma once

#include <string>
#include <string_view>

namespace anomaly {

/// Appends text as a CSV field, in quotes where it needs them. What a spreadsheet would run as a
/// formula gets an apostrophe in front.
void append_field(std::string& out, std::string_view text);

}  // namespace anomaly
