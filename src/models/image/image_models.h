#pragma once

#include <optional>

#include "models/image/image_layers.h"
#include "models/image/pipeline_config.h"

// The networks of Stable Diffusion. Every value is an image; a prompt is one row of pixels.
namespace tandem {

// From the step's tokens, which fill all its positions.
Value record_clip(Recorder& g, ImageLayers& w, const ClipConfig& config);

struct UnetInputs {
  Value latents;
  Value prompt;
  Value time;                     // One pixel of sinusoids, as wide as the first level.
  std::optional<Value> guidance;  // Likewise, for a model that takes it.
};

Value record_unet(Recorder& g, ImageLayers& w, const UnetConfig& config, const UnetInputs& inputs);

// Colours are from -1 to 1. The encoder gives means, and then the logarithms of their variances.
Value record_vae_encoder(Recorder& g, ImageLayers& w, const AutoencoderConfig& config, Value x);
Value record_vae_decoder(Recorder& g, ImageLayers& w, const AutoencoderConfig& config, Value x);

// Colours are from 0 to 1.
Value record_taesd_encoder(Recorder& g, ImageLayers& w, const AutoencoderConfig& config, Value x);
Value record_taesd_decoder(Recorder& g, ImageLayers& w, const AutoencoderConfig& config, Value x);

// What the UNet and the VAE are made of.
struct ResnetBlocks {
  Recorder& g;
  ImageLayers& w;
  int groups;
  float epsilon;
  std::optional<Value> time;

  [[nodiscard]] Value normed(Value x, const std::string& norm) const {
    return g.activate(w.group_norm(x, norm, groups, epsilon), TANDEM_SILU);
  }

  [[nodiscard]] Value resnet(Value x, const std::string& at, int width) const {
    Value h = w.convolve(normed(x, at + "norm1"), at + "conv1", width);
    if (time) h = h + w.linear(*time, at + "time_emb_proj", width);
    // Here, so that a wider input is dead before the second half needs its memory.
    if (g.width(x) != width) x = w.linear(x, at + "conv_shortcut", width);
    return x + w.convolve(normed(h, at + "norm2"), at + "conv2", width);
  }
};

}  // namespace tandem
