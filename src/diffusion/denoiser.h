#pragma once

#include "diffusion/network.h"
#include "models/image/image_models.h"

namespace tandem::diffusion {

// Owns the UNet and the text encoder that conditions it.
class Denoiser {
 public:
  Denoiser(const PipelineConfig& pipeline, WeightStore& store, Runner& runner);

  FloatImage encode_prompt(std::span<const TokenId> tokens) {
    return text_encoder_.run({}, tokens);
  }

  // `guidance` is read only by models that take it as an input.
  FloatImage predict(const FloatImage& latents, const FloatImage& prompt, double timestep,
                     double guidance);

 private:
  Network unet_network(Runner& runner, const ClipConfig& clip);

  const UnetConfig& config_;
  ImageWeights text_weights_;
  ImageWeights unet_weights_;
  Network text_encoder_;
  Network unet_;
};

}  // namespace tandem::diffusion
