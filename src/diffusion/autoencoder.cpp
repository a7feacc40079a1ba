#include "diffusion/autoencoder.h"

#include <algorithm>

#include "base/portable_math.h"
#include "diffusion/tiles.h"
#include "models/image/pipeline_files.h"

namespace tandem::diffusion {
namespace {

// `input_size` and `output_size` say how many pixels of a side correspond to one latent.
FloatImage convert(Network& network, const FloatImage& input, int input_size, int output_size,
                   const Autoencoder::Pause& pause) {
  const auto run = [&](const FloatImage& piece) {
    pause();
    return network.run(piece);
  };
  if (input.extent.pixels() / (input_size * input_size) <= Autoencoder::kMostWholeLatents)
    return run(input);
  return convert_in_tiles(input, Autoencoder::kTileSide * input_size,
                          Autoencoder::kTileSide * output_size, run);
}

FloatImage mapped(FloatImage image, const auto& function) {
  for (float& value : image.values) value = static_cast<float>(function(double{value}));
  return image;
}

FloatImage sample(const FloatImage& moments, Noise& noise) {
  FloatImage latents = noise.draw(moments.extent, moments.channels / 2);
  for (int pixel = 0; pixel < latents.extent.pixels(); ++pixel) {
    const float* means = moments.at(0, pixel);
    float* out = latents.at(0, pixel);
    for (int c = 0; c < latents.channels; ++c) {
      const double log_variance = std::clamp(means[latents.channels + c], -30.0F, 20.0F);
      out[c] = static_cast<float>(means[c] + portable::exp(log_variance / 2) * out[c]);
    }
  }
  return latents;
}

// Returns 3 tanh(x / 3), which keeps TAESD's input within the range that it was trained on.
double softly_clamped(double x) {
  return 3 - 6 / (portable::exp(std::clamp(x, -90.0, 90.0) * 2 / 3) + 1);
}

}  // namespace

Autoencoder::Autoencoder(const PipelineConfig& pipeline, WeightStore& store, Runner& runner)
    : config_(pipeline.autoencoder),
      weights_(pipeline::weights_in(pipeline.autoencoder_folder), store),
      encoder_(network(runner, config_.tiny ? record_taesd_encoder : record_vae_encoder,
                       FloatImage({config_.pixels_per_latent(), config_.pixels_per_latent()}, 3))),
      decoder_(network(runner, config_.tiny ? record_taesd_decoder : record_vae_decoder,
                       FloatImage({1, 1}, config_.channels))) {
  weights_.check_all_used();
}

Network Autoencoder::network(Runner& runner, Record record, const FloatImage& example) {
  return {runner,
          [this, record](Recorder& g, auto inputs) {
            return record(g, weights_.builder(), config_, inputs[0]);
          },
          std::array{&example}};
}

FloatImage Autoencoder::encode(const FloatImage& colours, Noise& noise, const Pause& pause) {
  const FloatImage input =
      config_.tiny ? mapped(colours, [](double x) { return (x + 1) / 2; }) : colours;
  const FloatImage output = convert(encoder_, input, config_.pixels_per_latent(), 1, pause);
  return weighted_sum({{config_.scaling, config_.tiny ? output : sample(output, noise)}});
}

FloatImage Autoencoder::decode(const FloatImage& latents, const Pause& pause) {
  FloatImage input = weighted_sum({{1.0 / config_.scaling, latents}});
  if (config_.tiny) input = mapped(std::move(input), softly_clamped);
  FloatImage colours = convert(decoder_, input, 1, config_.pixels_per_latent(), pause);
  if (config_.tiny) colours = mapped(std::move(colours), [](double x) { return 2 * x - 1; });
  return colours;
}

}  // namespace tandem::diffusion
