#include "diffusion/denoiser.h"

#include "base/portable_math.h"
#include "models/image/pipeline_files.h"

namespace tandem::diffusion {
namespace {

using Wave = double (*)(double);

// Returns a sinusoidal embedding as one pixel: `first` of the value at each frequency, and then
// `second`. The frequencies fall by a factor of 10,000 over `span` places. Angles are rounded to
// float, as they were in training.
FloatImage sinusoids(double value, int width, int span, Wave first, Wave second) {
  const auto decay = static_cast<float>(portable::log(10'000));
  const int half = width / 2;
  FloatImage image({1, 1}, width);
  for (int i = 0; i < half; ++i) {
    const auto frequency = static_cast<float>(
        portable::exp(-decay * static_cast<float>(i) / static_cast<float>(span)));
    const float angle = static_cast<float>(value) * frequency;
    image.values[i] = static_cast<float>(first(angle));
    image.values[half + i] = static_cast<float>(second(angle));
  }
  return image;
}

}  // namespace

Denoiser::Denoiser(const PipelineConfig& pipeline, WeightStore& store, Runner& runner)
    : config_(pipeline.unet),
      text_weights_(pipeline::weights_in(pipeline.folder / "text_encoder"), store),
      unet_weights_(pipeline::weights_in(pipeline.folder / "unet"), store),
      text_encoder_(runner,
                    [this, &pipeline](Recorder& g, auto /*inputs*/) {
                      return record_clip(g, text_weights_.builder(), pipeline.clip);
                    },
                    {}),
      unet_(unet_network(runner, pipeline.clip)) {
  text_weights_.check_all_used();
  unet_weights_.check_all_used();
}

Network Denoiser::unet_network(Runner& runner, const ClipConfig& clip) {
  const auto record = [this](Recorder& g, std::span<const Value> inputs) {
    const auto guidance = inputs.size() > 3 ? std::optional(inputs[3]) : std::nullopt;
    return record_unet(g, unet_weights_.builder(), config_,
                       {inputs[0], inputs[1], inputs[2], guidance});
  };
  const FloatImage latents({1, 1}, config_.channels);
  const FloatImage prompt({1, clip.positions}, clip.width);
  const FloatImage time({1, 1}, config_.levels.front().width);
  const FloatImage guidance({1, 1}, config_.guidance_width);
  const std::array examples{&latents, &prompt, &time, &guidance};
  return {runner, record, std::span(examples).first(config_.guidance_width > 0 ? 4 : 3)};
}

FloatImage Denoiser::predict(const FloatImage& latents, const FloatImage& prompt, double timestep,
                             double guidance) {
  const int width = config_.levels.front().width;
  const FloatImage time = sinusoids(timestep, width, width / 2, portable::cos, portable::sin);
  if (config_.guidance_width == 0) return unet_.run(std::array{&latents, &prompt, &time});
  const FloatImage scale = sinusoids(1000 * (guidance - 1), config_.guidance_width,
                                     config_.guidance_width / 2 - 1, portable::sin, portable::cos);
  return unet_.run(std::array{&latents, &prompt, &time, &scale});
}

}  // namespace tandem::diffusion
