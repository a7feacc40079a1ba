#pragma once

#include <array>

#include "media/image_layout.h"
#include "models/builder/model_builder.h"
#include "models/layers/attention.h"
#include "models/layers/mlp.h"
#include "models/layers/norm.h"

// A vision tower is two graphs. Its body has a row for each patch of a tile, and its projector a
// row for each token. The patches of one token are adjacent rows of the body.
namespace tandem {

// A table of learned positions, whose rows the host adds up for each patch.
struct PatchPositions {
  const Vector* table = nullptr;
  // If above 0, the table is a square grid with this side, which is stretched over the tile.
  int grid_side = 0;
  // Otherwise a patch has one row for its column and one for its row. Coordinate n has the row
  // n * step, which for the second is `second_axis` further on.
  int64_t step = 1;
  int64_t second_axis = 0;
};

// Says what the host does before the body, and between the two graphs.
struct TowerConfig {
  ImageRules rules;
  int token_limit = 1 << 16;  // No setting may give an image more tokens.
  int patch_side = 0;
  int merge = 1;  // A token is a square of this many patches a side.
  int width = 0;  // The width of the body's rows.
  // A patch's values are [channel][frame][y][x], with every frame the same, or else
  // [y][x][channel].
  int frames = 1;
  bool channels_last = false;
  // A byte of a channel becomes (byte * rescale - mean) / deviation.
  double rescale = 1.0 / 255;
  std::array<float, 3> mean{0.5F, 0.5F, 0.5F};
  std::array<float, 3> deviation{0.5F, 0.5F, 0.5F};
  PatchPositions positions;  // With a table, they are the body's second input.
  int window = 0;            // If above 0, each square of this many tokens a side is a segment.

  // Above 0, a token's patches are summed and scaled by this. Otherwise they lie side by side.
  float pool_scale = 0;
  // If these are set, a pooled value becomes (value - offset) * factor.
  const Vector* offsets = nullptr;
  const Vector* factors = nullptr;
};

struct TowerShape {
  int layers = 0;
  AttentionConfig attention;
  MlpConfig mlp;
  NormConfig norm;
};

// transformers' keys and defaults for a tower's shape.
struct TowerDefaults {
  int width;
  int mlp_size;
  int layers;
  int heads;
  int patch_side;
  std::string_view layers_key = "num_hidden_layers";
  std::string_view heads_key = "num_attention_heads";
  std::string_view epsilon_key = "layer_norm_eps";
};

// What a tower's file records with. Its config() is config.json's vision_config, or an mmproj
// file's keys.
class TowerBuilder : public ModelBuilder {
 public:
  TowerBuilder(Config config, TensorMap tensors, WeightSource& source, tandem_type kv,
               JsonValue processor_settings, const ModelDescription& text_model)
      : ModelBuilder(std::move(config), std::move(tensors), source, {kv}),
        processor(std::move(processor_settings)),
        text(text_model) {}

  const JsonValue processor;  // The image processor's settings, which may be absent.
  const ModelDescription& text;
  TowerConfig tower;

  // Reads the sizes, with the patch's and the width into `tower`. `layers` names the layers.
  TowerShape read_shape(const TowerDefaults& defaults, const MlpNames& mlp,
                        std::string_view layers);
  // Reads how pixels are filtered and normalised, over the defaults in `tower`. It also sets the
  // side of a token, and so comes after `tower.merge` is set.
  void read_pixel_settings();

  // These two are the body's inputs.
  Value patches();
  Value positions(Name table, const std::vector<int64_t>& shape);
  // Half of the frequencies turn by a patch's row, and half by its column.
  Value axial_rope(int head_dim, double base, bool column_first);
  // Attends to the whole tile, or within segments.
  Value attend(const AttentionConfig& a, const Qkv& qkv, bool within_segments = false);

  // Ends the body. The projector then takes an input for `x`, and one for each of the body's taps.
  void end_body(Value x);
  Value tokens();

 private:
  const tandem_kv_layer* cache_ = nullptr;
};

// Each of these records a body, and then offers the projector's result as its hidden states.
void record_idefics3_tower(TowerBuilder& m);
void record_gemma3_tower(TowerBuilder& m);
void record_gemma4_tower(TowerBuilder& m);
void record_gemma4_unified_tower(TowerBuilder& m);
void record_qwen25_tower(TowerBuilder& m);
void record_qwen3_tower(TowerBuilder& m);

inline constexpr Bounds kPatchSide{1, 256};
inline constexpr Bounds kMergeSide{1, 16};
inline constexpr Bounds kTileSide{1, 4096};
inline constexpr Bounds kImagePixels{1, 1 << 30};

}  // namespace tandem
