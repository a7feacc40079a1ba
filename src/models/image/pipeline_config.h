#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "json/value.h"

// The settings of a diffusers pipeline. Absent keys take diffusers' defaults, and a setting that we
// do not implement is an Error that names it.
namespace tandem {

struct ClipConfig {
  int vocabulary;
  int positions;
  int width;
  int mlp_width;
  int layers;
  int heads;
  float epsilon;
  bool quick_gelu;
};

struct UnetConfig {
  // Levels run from the largest image to the smallest.
  struct Level {
    int width;
    int heads;
    bool attends_down;
    bool attends_up;
  };

  int channels;
  int sample_size;  // The side of the latents that it was trained on.
  std::vector<Level> levels;
  int resnets;
  bool has_middle;
  int groups;
  float epsilon;
  int guidance_width;  // If above 0, the UNet takes the guidance as an input.
};

struct AutoencoderConfig {
  struct Level {
    int width;
    int encoder_blocks;
    int decoder_blocks;
  };

  bool tiny;  // True for TAESD.
  int channels;
  std::vector<Level> levels;  // From the largest image to the smallest.
  int groups;
  float scaling;

  [[nodiscard]] int pixels_per_latent() const { return 1 << (levels.size() - 1); }
};

struct PipelineConfig {
  std::filesystem::path folder;
  std::filesystem::path autoencoder_folder;
  bool is_lcm;
  bool has_safety_checker;
  std::string scheduler_class;
  JsonValue scheduler;  // Its meaning depends on the scheduler that reads it.
  ClipConfig clip;
  UnetConfig unet;
  AutoencoderConfig autoencoder;
};

// Refuses a model_index.json that describes an unsupported pipeline.
void check_pipeline_index(const JsonValue& index);

// `autoencoder` is a folder whose model takes the place of the pipeline's own.
PipelineConfig read_pipeline_config(const std::filesystem::path& folder,
                                    const std::optional<std::filesystem::path>& autoencoder);

// Returns the index of the value's text among `choices`, or `otherwise` if it is unset.
size_t choice_in(const JsonValue& value, std::initializer_list<std::string_view> choices,
                 size_t otherwise = 0);

// Each pair is a key, and the JSON of the one value that it may have if it is set.
using OnlyValues = std::initializer_list<std::pair<std::string_view, std::string_view>>;
void allow_only(const JsonValue& config, OnlyValues values);

}  // namespace tandem
