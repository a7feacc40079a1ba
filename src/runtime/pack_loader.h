#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/pack.h"

namespace tandem {

enum class PackState : uint8_t { active, available, unsupported, missing, disabled };

std::string_view state_name(PackState state);

// What came of loading a pack and checking it.
struct PackReport {
  std::string name;
  PackState state = PackState::missing;
  std::string reason;          // Why it cannot be used.
  std::filesystem::path path;  // Empty for the portable pack.
  PackPtr pack;                // Set if it can be used.
};

// Loads one library and checks it: the CPU, the ABI probe, the table and the self-test.
PackReport load_pack(const std::string& name, const std::filesystem::path& path);

// The folders of TANDEM_PACK_PATH, then the one beside the program.
std::vector<std::filesystem::path> pack_folders();

// The portable pack, those that ship with the program, and any other in `folders`. Of two files
// with one name, the one in the earlier folder counts.
std::vector<PackReport> load_packs(const std::vector<std::filesystem::path>& folders);

// Marks the pack to use as active, and returns it with those that its missing ops fall to. That is
// the `requested` one, where any problem is an Error, or else the best with the standard numerics.
PackList choose_packs(std::vector<PackReport>& reports,
                      const std::optional<std::string>& requested);

// Loads and chooses, and logs each pack that had to be passed over.
PackList start_packs(const std::optional<std::string>& requested);

}  // namespace tandem
