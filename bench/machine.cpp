#include "machine.hpp"

#include <fstream>
#include <hoststream/device.hpp>
#include <hoststream/version.hpp>
#include <sstream>
#include <thread>

namespace bench {
namespace {

std::string cpu_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return line.substr(line.find(": ") + 2);
  }
  return "unknown";
}

Json machine(hoststream::Backend backend) {
  Json facts{{"cpu", cpu_name()}, {"cpus", std::thread::hardware_concurrency()}};
  if (backend != hoststream::Backend::cuda) return facts;
  const hoststream::DeviceInfo gpu = hoststream::describe_device();
  facts.update({{"gpu", gpu.name},
                {"link", gpu.link},
                {"numa_node", gpu.numa_node ? Json(*gpu.numa_node) : Json()},
                {"driver_cuda", gpu.driver_version},
                {"runtime_cuda", gpu.runtime_version}});
  return facts;
}

}  // namespace

std::string heading(hoststream::Backend backend, const std::string& method) {
  std::ostringstream out;
  out << "stream_bench " HOSTSTREAM_VERSION ", " << to_string(backend) << " backend, " << method
      << '\n';
  const Json facts = machine(backend);
  for (const auto& [key, value] : facts.items()) out << "  " << key << ": " << value << '\n';
  return out.str();
}

Json heading_as_json(hoststream::Backend backend) {
  return {{"version", HOSTSTREAM_VERSION},
          {"backend", to_string(backend)},
          {"smoke_run", backend != hoststream::Backend::cuda},
          {"machine", machine(backend)}};
}

}  // namespace bench
