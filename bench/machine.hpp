// How every report starts: what ran, and on which machine.
#pragma once

#include <hoststream/options.hpp>
#include <nlohmann/json.hpp>
#include <string>

namespace bench {

using Json = nlohmann::ordered_json;

inline constexpr const char* smoke_label =
    "Smoke run on the CPU backend: it shows that the benchmark works, and nothing about a GPU. It "
    "makes no recommendation.";

std::string heading(hoststream::Backend backend, const std::string& method);
Json heading_as_json(hoststream::Backend backend);

}  // namespace bench
