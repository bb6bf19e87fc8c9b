#include "recorder.hpp"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <map>
#include <mutex>
#include <vector>

struct nvtxDomainRegistration_st {
  std::string name;
};

namespace {

struct OpenRange {
  std::string name;
  std::uint64_t payload;
};

std::mutex mutex;
std::map<std::string, nvtxDomainRegistration_st> domains;
std::map<std::string, RangeTotals> totals;
thread_local std::vector<OpenRange> open_ranges;

nvtxDomainHandle_t create_domain(const char* name) {
  const std::scoped_lock lock(mutex);
  return &(domains[name] = {name});
}

int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* attributes) {
  open_ranges.push_back(
      {domain->name + "/" + attributes->message.ascii, attributes->payload.ullValue});
  return 0;
}

int pop(nvtxDomainHandle_t /*domain*/) {
  const std::scoped_lock lock(mutex);
  RangeTotals& total = totals[open_ranges.back().name];
  ++total.ended;
  total.payload += open_ranges.back().payload;
  open_ranges.pop_back();
  return 0;
}

}  // namespace

RangeTotals totals_of(const std::string& range) {
  const std::scoped_lock lock(mutex);
  return totals[range];
}

std::string current_range() { return open_ranges.empty() ? "" : open_ranges.back().name; }

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const auto* modules =
      static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (modules->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(create_domain);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  return 1;
}
