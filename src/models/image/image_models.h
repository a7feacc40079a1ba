#pragma once

#include <optional>

#include "models/image/image_layers.h"
#include "models/image/pipeline_config.h"

// The networks of Stable Diffusion. Every value is an image; a prompt is one row of pixels.
namespace tandem {

// Records the text encoder. It reads the step's tokens, which must fill all its positions.
Value record_clip(Recorder& g, ModelBuilder& m, const ClipConfig& config);

struct UnetInputs {
  Value latents;
  Value prompt;
  Value time;                     // One pixel of sinusoids, as wide as the first level.
  std::optional<Value> guidance;  // Sinusoids too, for a model that takes the guidance.
};

Value record_unet(Recorder& g, ModelBuilder& m, const UnetConfig& config, const UnetInputs& inputs);

// Colours are from -1 to 1. The encoder outputs the means, and then the log-variances.
Value record_vae_encoder(Recorder& g, ModelBuilder& m, const AutoencoderConfig& config, Value x);
Value record_vae_decoder(Recorder& g, ModelBuilder& m, const AutoencoderConfig& config, Value x);

// Colours are from 0 to 1.
Value record_taesd_encoder(Recorder& g, ModelBuilder& m, const AutoencoderConfig& config, Value x);
Value record_taesd_decoder(Recorder& g, ModelBuilder& m, const AutoencoderConfig& config, Value x);

// Records the ResNet blocks that the UNet and the VAE are made of.
struct ResnetBlocks {
  Recorder& g;
  ModelBuilder& m;
  int groups;
  float epsilon;
  std::optional<Value> time;

  [[nodiscard]] Value normed(Value x, const std::string& norm) const {
    return g.activate(group_norm(m, x, norm, groups, epsilon), TANDEM_SILU);
  }

  [[nodiscard]] Value resnet(Value x, const std::string& at, int width) const {
    Value h = convolve(m, normed(x, at + "norm1"), at + "conv1", width);
    if (time) h = h + dense(m, *time, at + "time_emb_proj", width);
    // The shortcut comes here, so that a wider input is dead before the second half needs memory.
    if (g.width(x) != width) x = dense(m, x, at + "conv_shortcut", width);
    return x + convolve(m, normed(h, at + "norm2"), at + "conv2", width);
  }
};

}  // namespace tandem
