#pragma once

#include "diffusion/network.h"
#include "models/image/image_models.h"

namespace tandem::diffusion {

// The UNet, and the text encoder that tells it what to see.
class Denoiser {
 public:
  Denoiser(const PipelineConfig& pipeline, WeightStore& store, Runner& runner);

  FloatImage encode_prompt(std::span<const TokenId> tokens) {
    return text_encoder_.run({}, tokens);
  }

  // Only a model that takes the guidance as an input reads it.
  FloatImage predict(const FloatImage& latents, const FloatImage& prompt, double timestep,
                     double guidance);

 private:
  Network unet_network(Runner& runner, const ClipConfig& clip);

  const UnetConfig& config_;
  ImageLayers text_layers_;
  ImageLayers unet_layers_;
  Network text_encoder_;
  Network unet_;
};

}  // namespace tandem::diffusion
