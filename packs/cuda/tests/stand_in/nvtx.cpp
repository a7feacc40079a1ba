// Takes NVTX's ranges the way that Nsight does: the toolkit's header loads this library, and lets
// it fill in a table of functions.

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <set>

#include "state.h"
#include "threads.h"

namespace {

std::set<nvtxRangeId_t> open_ranges;

nvtxRangeId_t start_range(const char* label) {
  static nvtxRangeId_t last = 0;
  stand_in::State& state = stand_in::State::get();
  const std::lock_guard lock(state.mutex);
  state.record(std::string("range ") + label);
  return *open_ranges.insert(++last).first;
}

void end_range(nvtxRangeId_t range) {
  stand_in::State& state = stand_in::State::get();
  const std::lock_guard lock(state.mutex);
  if (open_ranges.erase(range) == 0) stand_in::fault("a range ends that is not open");
  state.record("range ended");
}

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE_RangeStartA] = reinterpret_cast<NvtxFunctionPointer>(start_range);
  *table[NVTX_CBID_CORE_RangeEnd] = reinterpret_cast<NvtxFunctionPointer>(end_range);
  return 1;
}
