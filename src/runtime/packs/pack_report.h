#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "runtime/packs/pack.h"

namespace tandem {

enum class PackState : uint8_t { active, available, unsupported, missing, disabled };

std::string_view state_name(PackState state);

// The result of loading a pack and checking it.
struct PackReport {
  std::string name;
  PackState state = PackState::missing;
  std::string reason;                           // Why it cannot be used.
  std::filesystem::path path;                   // Empty for the portable pack.
  PackPtr pack;                                 // Set if it can be used.
  std::vector<std::string_view> lacking_ops{};  // Those that fall to another pack.
};

// Loads one library and checks it: the CPU or driver, the ABI probe, the table and the self-test.
PackReport load_pack(const std::string& name, const std::filesystem::path& path);

}  // namespace tandem
