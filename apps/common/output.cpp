#include "common/output.hpp"

#include <cstdio>
#include <filesystem>

#include "common/command_line.hpp"

namespace app {

void Output::add_flags(CommandLine& line, const char* help) {
  line.option("output", "TARGET", nullptr, help)
      .flag("overwrite", "let --output replace a file that is there")
      .option("output-timeout", "S", "30", "give up on a NATS server after S seconds");
}

Output Output::from(const CommandLine& line) {
  Output output;
  output.target = line.text("output");
  output.to_nats = output.target.find("://") != std::string::npos;
  const bool to_file = !output.to_nats && output.target.ends_with(".npy");
  if (line.given("output") && !output.to_nats && !to_file) {
    // The value may be a mistyped address with a password, so it is not shown.
    throw UsageError("--output must be NAME.npy or nats://host:port/subject");
  }
  if (line.given("overwrite") && !to_file) throw UsageError("--overwrite needs --output NAME.npy");
  if (line.given("output-timeout") && !output.to_nats) {
    throw UsageError("--output-timeout needs --output nats://host:port/subject");
  }
  output.npy.overwrite = line.given("overwrite");
  output.nats.timeout = line.seconds("output-timeout");
  std::error_code left_to_the_sink;
  if (to_file && !output.npy.overwrite &&
      std::filesystem::exists(output.target, left_to_the_sink)) {
    throw UsageError("--output '" + output.target + "' exists; add --overwrite to replace it");
  }
  return output;
}

void Output::spare(const std::string& input) const {
  std::error_code missing;
  if (std::filesystem::equivalent(input == "-" ? "/dev/stdin" : input, target, missing)) {
    throw UsageError("--output '" + target + "' is also the input");
  }
}

std::function<void(const hoststream::Stall&)> Output::on_stall() const {
  return [to_server = to_nats](const hoststream::Stall& stall) {
    if (stall.cause != hoststream::StallCause::callback) {
      std::fputs((stall.message + "\n").c_str(), stderr);
    } else if (to_server) {
      std::fputs("Waiting for the NATS server, for up to --output-timeout.\n", stderr);
    }
  };
}

}  // namespace app
