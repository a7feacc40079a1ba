#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/packs/pack_report.h"

namespace tandem {

// Returns the folders of TANDEM_PACK_PATH, and then the one beside the program.
std::vector<std::filesystem::path> pack_folders();

inline constexpr std::string_view kCudaPack = "cuda";
inline constexpr std::string_view kCudaCaveat =
    "it has not yet run on a device, only in emulation. 'make test-gpu' checks it on yours";

// Opening a CUDA pack starts the driver, and takes some of the GPU's memory.
enum class CudaPacks : uint8_t { left_alone, opened };

// Loads the portable pack, the packs that ship with the program, and any others in `folders`. If
// two files have the same name, the one in the earlier folder wins.
std::vector<PackReport> load_packs(const std::vector<std::filesystem::path>& folders,
                                   CudaPacks cuda);

// Loads and checks only the pack of that name.
PackReport load_named_pack(const std::string& name);

// Marks the pack to use as active, and returns it followed by the fallbacks for ops that it lacks.
// It is the `requested` one, where any problem is an Error, or else the best with the standard
// numerics.
PackList choose_packs(std::vector<PackReport>& reports,
                      const std::optional<std::string>& requested);

// Loads and chooses the packs, and logs each one that had to be skipped.
PackList start_packs(const std::optional<std::string>& requested);

}  // namespace tandem
