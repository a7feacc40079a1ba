#include "runtime/pack_loader.h"

#include <dlfcn.h>
#include <elf.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <sstream>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "runtime/self_test.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "libtandem-pack-";
constexpr std::string_view kSuffix = ".so";

std::vector<std::string> split_list(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream stream(list);
  for (std::string item; std::getline(stream, item, ':');) {
    if (!item.empty()) items.push_back(item);
  }
  return items;
}

template <class Function>
Function* find_symbol(void* library, const char* name) {
  return reinterpret_cast<Function*>(::dlsym(library, name));
}

// The checks below throw the reason for which the pack is disabled.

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
  if (!api.name || !api.numerics || !api.allocate || !api.release || !api.upload || !api.download ||
      !api.prepare || !api.count_tasks || !api.run || !api.destroy ||
      (api.weight_bytes && !api.write_tile)) {
    fail("its function table is incomplete");
  }
  if (api.name != name) fail("the file holds the pack '{}'", printable(api.name));
}

// The loader maps a library's segments without looking at the file's size, and dies on a cut one.
bool is_cut_short(const fs::path& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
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
  if (pack->api().device != TANDEM_DEVICE_CPU) {
    report.reason = "this version of tandem drives only CPU packs";
    return;
  }
  self_test(pack);
  report.state = PackState::available;
  report.pack = std::move(pack);
}

bool has_numerics(const PackReport& report, std::string_view numerics) {
  return report.pack && report.pack->api().numerics == numerics;
}

PackReport& find_requested(std::vector<PackReport>& reports, const std::string& name) {
  const auto found = std::ranges::find(reports, name, &PackReport::name);
  if (found != reports.end() && found->pack) return *found;
  std::string usable;
  for (const PackReport& report : reports) {
    if (report.pack) usable += (usable.empty() ? "" : ", ") + report.name;
  }
  if (found == reports.end()) {
    fail(
        "pack '{0}' is missing: no {1}{0}{2} is beside the program or on TANDEM_PACK_PATH. "
        "--pack can be {3}.",
        printable(name), kPrefix, kSuffix, usable);
  }
  fail("pack '{}' is {}: {}. --pack can be {}.", name, state_name(found->state), found->reason,
       usable);
}

}  // namespace

std::string_view state_name(PackState state) {
  constexpr std::array kNames{"active", "available", "unsupported", "missing", "disabled"};
  return kNames[static_cast<size_t>(state)];
}

PackReport load_pack(const std::string& name, const fs::path& path) {
  PackReport report{name, PackState::missing, "", path, nullptr};
  try {
    open_and_check(report);
  } catch (const Error& error) {
    report.state = PackState::disabled;
    report.reason = error.what();
  }
  return report;
}

std::vector<fs::path> pack_folders() {
  std::vector<fs::path> folders;
  for (const std::string& folder : split_list(environment("TANDEM_PACK_PATH").value_or(""))) {
    if (std::error_code error; !fs::is_directory(folder, error)) {
      log::warn("TANDEM_PACK_PATH names '{}', which is not a folder.", printable(folder));
    }
    folders.push_back(fs::absolute(folder));
  }
  std::error_code ignored;  // Without /proc the shipped packs are reported as missing.
  const fs::path program = fs::read_symlink("/proc/self/exe", ignored);
  folders.push_back("/" / program.parent_path().parent_path() / TANDEM_PACK_FOLDER);
  return folders;
}

std::vector<PackReport> load_packs(const std::vector<fs::path>& folders) {
  std::map<std::string, fs::path> files;
  for (const fs::path& folder : folders) {
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
      const std::string stem = entry.path().stem();
      if (stem.starts_with(kPrefix) && entry.path().extension() == kSuffix) {
        files.emplace(stem.substr(kPrefix.size()), entry.path());
      }
    }
  }
  for (const std::string& name : split_list(TANDEM_SHIPPED_PACKS)) {
    files.emplace(name, folders.back() / fmt::format("{}{}{}", kPrefix, name, kSuffix));
  }
  std::vector<PackReport> reports{{"portable", PackState::available, "", {}, portable_pack()}};
  for (const auto& [name, path] : files) reports.push_back(load_pack(name, path));
  return reports;
}

PackList choose_packs(std::vector<PackReport>& reports,
                      const std::optional<std::string>& requested) {
  PackReport* chosen = requested ? &find_requested(reports, *requested) : nullptr;
  const std::string_view numerics = chosen ? chosen->pack->api().numerics : TANDEM_CPU_NUMERICS;
  const auto rank = [](const PackReport* report) {
    return std::pair(report->pack->api().priority, report->name);
  };

  std::vector<PackReport*> ranked;
  for (PackReport& report : reports) {
    if (has_numerics(report, numerics)) ranked.push_back(&report);
  }
  std::ranges::sort(ranked, std::greater<>(), rank);
  if (chosen == nullptr) chosen = ranked.front();
  chosen->state = PackState::active;

  PackList packs{chosen->pack};
  for (const PackReport* report : ranked) {
    if (report != chosen) packs.push_back(report->pack);
  }
  return packs;
}

PackList start_packs(const std::optional<std::string>& requested) {
  std::vector<PackReport> reports = load_packs(pack_folders());
  PackList packs = choose_packs(reports, requested);
  for (const PackReport& report : reports) {
    if (requested || report.pack) continue;
    // An instruction set that the CPU lacks is news, but nothing is broken.
    log::write(report.state == PackState::unsupported ? log::Level::info : log::Level::warn,
               fmt::format("pack {} is {}: {}. Using {}.", report.name, state_name(report.state),
                           report.reason, packs.front()->name()));
  }
  return packs;
}

}  // namespace tandem
