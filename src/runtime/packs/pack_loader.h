#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/packs/pack_report.h"

namespace tandem {

// The folders of TANDEM_PACK_PATH, then the one beside the program.
std::vector<std::filesystem::path> pack_folders();

inline constexpr std::string_view kCudaPack = "cuda";
inline constexpr std::string_view kCudaCaveat =
    "it has not yet run on a device, only in emulation. 'make test-gpu' checks it on yours";

// To open a CUDA pack is to start the driver, and to take some of the GPU's memory.
enum class CudaPacks : uint8_t { left_alone, opened };

// The portable pack, those that ship with the program, and any other in `folders`. Of two files
// with one name, the one in the earlier folder counts.
std::vector<PackReport> load_packs(const std::vector<std::filesystem::path>& folders,
                                   CudaPacks cuda);

// Loads and checks only the pack of that name.
PackReport load_named_pack(const std::string& name);

// Marks the pack to use as active, and returns it with those that its missing ops fall to. That is
// the `requested` one, where any problem is an Error, or else the best with the standard numerics.
PackList choose_packs(std::vector<PackReport>& reports,
                      const std::optional<std::string>& requested);

// Loads and chooses, and logs each pack that had to be passed over.
PackList start_packs(const std::optional<std::string>& requested);

}  // namespace tandem
