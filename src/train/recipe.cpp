#include "train/recipe.h"

namespace tandem::train {
namespace {

constexpr int kWindow = 2048;
// On a CPU every row costs time, so DFlash is smaller here than the 5 layers and 16 rows used on
// GPUs.
constexpr int kDflashLayers = 2;
constexpr int kBlockSize = 8;

}  // namespace

DraftConfig design_draft(const Recipe& recipe, const Checkpoint& target, std::vector<int> taps) {
  const bool is_eagle = recipe.type == DraftType::eagle3;
  DraftConfig config =
      DraftConfig::for_target(recipe.type, target.description(),
                              recipe.layers.value_or(is_eagle ? 1 : kDflashLayers), kWindow);
  config.taps = std::move(taps);
  config.target_name = recipe.model_name;
  if (is_eagle) {
    config.fc_norm = config.norm_before_residual = config.norm_output = true;
    return config;
  }
  config.block_size = recipe.block_size.value_or(kBlockSize);
  config.speculative_tokens = config.block_size - 1;
  // No draft token is wanted after an end token, so that token can serve as the mask token.
  const std::vector<TokenId>& ends = target.generation_defaults().end_tokens;
  config.mask_token = ends.empty() ? 0 : ends.front();
  return config;
}

}  // namespace tandem::train
