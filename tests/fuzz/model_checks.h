#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "models/checkpoint.h"

// What must hold for any input to the readers of model files.
namespace tandem::fuzz {

inline void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", what);
  std::abort();
}

// An input either passes, or fails with one short line that names the file.
template <class Action>
void passes_or_names(std::string_view file, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    const auto is_control = [](unsigned char byte) { return byte < ' '; };
    require(message.find(file) != std::string_view::npos && message.size() < 2000 &&
                std::ranges::none_of(message, is_control),
            error.what());
  }
}

// The sanitizer cannot see a read past the end of a mapped file, so extents are checked here.
inline void check_extents(const ModelDefinition& definition, size_t file_size) {
  for (const WeightSpec& weight : definition.describe().weights) {
    for (int part = 0; part < weight.tensors(); ++part) {
      const Placement place = weight.place_of(part);
      require(place.offset + place.extent() <= file_size, "a tensor is in its file");
    }
  }
}

inline void decode_everything(const std::filesystem::path& path) {
  const auto checkpoint = Checkpoint::open(path);
  for (const WeightSpec& weight : checkpoint->weights_in_use()) {
    for (int part = 0; part < weight.tensors(); ++part) {
      const Tensor tensor = checkpoint->files().read(weight.place_of(part));
      std::vector<float> values(tensor.columns);
      for (int64_t row = 0; row < tensor.rows; ++row)
        decode_row(tensor.type, tensor.row(row), values);
    }
  }
}

inline std::optional<JsonValue> no_files(std::string_view /*name*/) { return std::nullopt; }

}  // namespace tandem::fuzz
