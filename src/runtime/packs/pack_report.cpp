#include "runtime/packs/pack_report.h"

#include <dlfcn.h>
#include <elf.h>

#include <array>
#include <fstream>

#include "base/error.h"
#include "runtime/graph/ops.h"
#include "runtime/packs/self_test.h"

namespace tandem {
namespace {

template <class Function>
Function* find_symbol(void* library, const char* name) {
  return reinterpret_cast<Function*>(::dlsym(library, name));
}

// The checks below throw the reason why the pack is disabled.

template <class Function>
Function* require_symbol(void* library, const char* name) {
  auto* function = find_symbol<Function>(library, name);
  if (function == nullptr) fail("it does not export {}", name);
  return function;
}

void check_probe(void* library) {
  auto* probe = find_symbol<decltype(tandem_pack_abi_probe)>(library, "tandem_pack_abi_probe");
  if (probe == nullptr) return;
  alignas(64) std::array<float, TANDEM_BLOCK> values{1, 2, 3};
  auto tensor = abi_struct<tandem_tensor>();
  tensor.type = TANDEM_F32;
  tensor.data = values.data();
  tensor.rank = 1;
  tensor.shape[0] = 3;
  auto error = abi_struct<tandem_error>();
  int64_t elements = 0;
  if (probe(&tensor, &elements, &error) != TANDEM_OK) {
    fail("its ABI probe failed: {}", message_of(error));
  }
  if (elements != 3) fail("its ABI probe counted {} elements in a tensor of 3", elements);
}

void check_table(const tandem_pack& api, const std::string& name) {
  if (api.abi_version != TANDEM_ABI_VERSION) {
    fail("it has ABI version {}, and this program has {}", api.abi_version, TANDEM_ABI_VERSION);
  }
  const bool has_queue = api.device != TANDEM_DEVICE_CPU;
  if (!api.name || !api.numerics || !api.allocate || !api.release || !api.upload || !api.download ||
      !api.prepare || !api.count_tasks || !api.run || !api.destroy ||
      (api.weight_bytes && !api.write_tile) || (api.allocate_host && !api.release_host) ||
      (has_queue && (!api.begin_step || !api.synchronize)) ||
      (has_queue && api.capture_begin && (!api.capture_end || !api.launch || !api.destroy_graph)) ||
      (api.profiler_start && (!api.profiler_stop || !api.range_begin || !api.range_end))) {
    fail("its function table is incomplete");
  }
  // Packs with the same numerics are each other's fallbacks, so they must share their memory.
  if (has_queue && api.numerics == std::string_view(TANDEM_CPU_NUMERICS)) {
    fail("it is for a GPU, but has the numerics of the CPU packs");
  }
  if (api.name != name) fail("the file holds the pack '{}'", printable(api.name));
}

// dlopen maps a library's segments without checking the file's size, and crashes on a truncated
// one.
bool is_cut_short(const std::filesystem::path& path) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) return false;
  std::ifstream file(path, std::ios::binary);
  const auto read = [&](auto& value) {
    return !file.read(reinterpret_cast<char*>(&value), sizeof value).fail();
  };
  Elf64_Ehdr header{};
  if (!read(header) || header.e_ident[EI_CLASS] != ELFCLASS64) return false;
  file.seekg(static_cast<std::streamoff>(header.e_phoff));
  Elf64_Phdr segment{};
  for (int i = 0; i < header.e_phnum && read(segment); ++i) {
    if (segment.p_type == PT_LOAD && segment.p_offset + segment.p_filesz > size) return true;
  }
  return false;
}

void open_and_check(PackReport& report) {
  if (is_cut_short(report.path)) {
    report.reason = report.path.string() + ": the file is cut short";
    return;
  }
  void* handle = ::dlopen(report.path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    report.reason = ::dlerror();
    return;
  }
  const std::shared_ptr<void> library(handle, ::dlclose);

  report.state = PackState::unsupported;
  auto error = abi_struct<tandem_error>();
  if (require_symbol<decltype(tandem_pack_supported)>(handle, "tandem_pack_supported")(&error) !=
      TANDEM_OK) {
    report.reason = message_of(error);
    return;
  }
  check_probe(handle);
  const tandem_pack* table = require_symbol<decltype(tandem_pack_get)>(handle, "tandem_pack_get")();
  if (table == nullptr) fail("it has no function table");
  auto pack = std::make_shared<const Pack>(*table, library);
  check_table(pack->api(), report.name);
  if (pack->api().device > TANDEM_DEVICE_CUDA) {
    report.reason = "this version of tandem does not know its kind of device";
    return;
  }
  for (const tandem_op_kind kind : self_test(pack)) report.lacking_ops.push_back(op_name(kind));
  report.state = PackState::available;
  report.pack = std::move(pack);
}

}  // namespace

std::string_view state_name(PackState state) {
  constexpr std::array kNames{"active", "available", "unsupported", "missing", "disabled"};
  return kNames[static_cast<size_t>(state)];
}

PackReport load_pack(const std::string& name, const std::filesystem::path& path) {
  PackReport report{name, PackState::missing, "", path, nullptr};
  try {
    open_and_check(report);
  } catch (const Error& error) {
    report.state = PackState::disabled;
    report.reason = error.what();
  }
  return report;
}

}  // namespace tandem
