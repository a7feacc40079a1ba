#pragma once

#include "diffusion/network.h"
#include "diffusion/noise.h"
#include "models/image/image_models.h"

namespace tandem::diffusion {

// Between colours and the latents that the UNet works on, by a VAE or by TAESD.
class Autoencoder {
 public:
  static constexpr int kMostWholeLatents = 96 * 96;  // More go in tiles.
  static constexpr int kTileSide = 64;

  // Called before each tile. It may throw, to stop.
  using Pause = std::function<void()>;

  Autoencoder(const PipelineConfig& pipeline, WeightStore& store, Runner& runner);

  FloatImage encode(const FloatImage& colours, Noise& noise, const Pause& pause);
  FloatImage decode(const FloatImage& latents, const Pause& pause);

  [[nodiscard]] bool draws_noise() const { return !config_.tiny; }

 private:
  using Record = Value (*)(Recorder&, ImageLayers&, const AutoencoderConfig&, Value);

  Network network(Runner& runner, Record record, const FloatImage& example);

  const AutoencoderConfig& config_;
  ImageLayers layers_;
  Network encoder_;
  Network decoder_;
};

}  // namespace tandem::diffusion
