#pragma once

#include "diffusion/network.h"
#include "diffusion/noise.h"
#include "models/image/image_models.h"

namespace tandem::diffusion {

// Converts between RGB images and the latents that the UNet works on, with a VAE or TAESD.
class Autoencoder {
 public:
  static constexpr int kMostWholeLatents = 96 * 96;  // Larger images are converted in tiles.
  static constexpr int kTileSide = 64;

  // A Pause is called before each tile. It may throw to cancel the work.
  using Pause = std::function<void()>;

  Autoencoder(const PipelineConfig& pipeline, WeightStore& store, Runner& runner);

  FloatImage encode(const FloatImage& colours, Noise& noise, const Pause& pause);
  FloatImage decode(const FloatImage& latents, const Pause& pause);

  [[nodiscard]] bool draws_noise() const { return !config_.tiny; }

 private:
  using Record = Value (*)(Recorder&, ModelBuilder&, const AutoencoderConfig&, Value);

  Network network(Runner& runner, Record record, const FloatImage& example);

  const AutoencoderConfig& config_;
  ImageWeights weights_;
  Network encoder_;
  Network decoder_;
};

}  // namespace tandem::diffusion
