#include "diffusion/pipeline.h"

#include <algorithm>

#include "base/byte_size.h"
#include "diffusion/solver.h"
#include "models/image/pipeline_files.h"

namespace tandem::diffusion {

// Noise is drawn in the same order as in diffusers' pipelines, even where they discard it.
class Pipeline::Drawing {
 public:
  Drawing(Pipeline& pipeline, const ImageJob& job, uint32_t seed, const Watcher& watcher)
      : pipeline_(pipeline),
        job_(job),
        watcher_(watcher),
        noise_(seed),
        solver_(job.scheduler, noise_) {}

  Image finish() {
    const std::vector<Step>& steps = job_.schedule.steps;
    const auto count = static_cast<int>(steps.size());
    begin();
    for (int done = 0; done < count; ++done) {
      if (watcher_.on_step) watcher_.on_step(done, count);
      const FloatImage output = predict(steps[done].timestep);
      preview_if_due(done + 1, output);
      latents_ = solver_.advance(steps[done], latents_, output);
      restore_kept(latents_, done + 1 < count ? steps[done + 1].at : Level{0});
    }
    if (watcher_.on_step) watcher_.on_step(count, count);
    return decode(latents_);
  }

 private:
  void pause() const {
    if (watcher_.stop.stop_requested()) throw Cancelled();
  }

  void begin() {
    pause();
    prompt_ = pipeline_.denoiser_.encode_prompt(job_.tokens);
    if (!job_.negative_tokens.empty())
      negative_ = pipeline_.denoiser_.encode_prompt(job_.negative_tokens);
    if (job_.image)
      original_ =
          pipeline_.autoencoder_.encode(colours_of(*job_.image), noise_, [this] { pause(); });
    const ImageModel& model = *pipeline_.model_;
    first_noise_ = noise_.draw(model.latent_extent(job_.size), model.config().unet.channels);
    const bool masked = !job_.kept.empty();
    if (masked && pipeline_.autoencoder_.draws_noise()) noise_.like(first_noise_);
    latents_ = !job_.image || (masked && job_.strength == 1)
                   ? weighted_sum({{job_.schedule.first_noise, first_noise_}})
                   : original_at(job_.schedule.steps.front().at);
  }

  [[nodiscard]] FloatImage original_at(Level level) const {
    return weighted_sum({{level.signal(), original_}, {level.noise(), first_noise_}});
  }

  void restore_kept(FloatImage& latents, Level level) const {
    if (job_.kept.empty()) return;
    const FloatImage original = original_at(level);
    for (int pixel = 0; pixel < latents.extent.pixels(); ++pixel) {
      if (job_.kept[pixel])
        std::copy_n(original.at(0, pixel), latents.channels, latents.at(0, pixel));
    }
  }

  FloatImage predict(double timestep) {
    const auto given = [&](const FloatImage& prompt) {
      pause();
      return pipeline_.denoiser_.predict(latents_, prompt, timestep, job_.guidance);
    };
    if (job_.negative_tokens.empty()) return given(prompt_);
    return weighted_sum({{job_.guidance, given(prompt_)}, {1 - job_.guidance, given(negative_)}});
  }

  // Previews divide the steps evenly.
  void preview_if_due(int done, const FloatImage& output) {
    const auto count = static_cast<int>(job_.schedule.steps.size());
    if (done == count || done * (watcher_.previews + 1) < (previews_ + 1) * count) return;
    FloatImage estimate = solver_.clean(job_.schedule.steps[done - 1].at, latents_, output);
    restore_kept(estimate, Level{0});
    watcher_.on_preview(previews_++, decode(estimate));
  }

  Image decode(const FloatImage& latents) {
    return image_of(pipeline_.autoencoder_.decode(latents, [this] { pause(); }));
  }

  Pipeline& pipeline_;
  const ImageJob& job_;
  const Watcher& watcher_;
  Noise noise_;
  Solver solver_;
  FloatImage prompt_;
  FloatImage negative_;
  FloatImage original_;
  FloatImage first_noise_;
  FloatImage latents_;
  int previews_ = 0;
};

Pipeline::Pipeline(std::shared_ptr<const ImageModel> model, const Device& device, bool eager)
    : model_(std::move(model)),
      runner_{device, eager, {}},
      store_(device.packs, *device.pool),
      denoiser_(model_->config(), store_, runner_),
      autoencoder_(model_->config(), store_, runner_) {}

Image Pipeline::draw(const ImageJob& job, uint32_t seed, const Watcher& watcher) {
  const Profiler::Step step(runner_.device.profiler, [] { return "diffusion_forward"; });
  return Drawing(*this, job, seed, watcher).finish();
}

std::string Pipeline::describe() const {
  const ImageSettings& usual = model_->defaults();
  return fmt::format(
      "an image model with {}, {} of weights; by default {}, {} steps of {}, guidance {}",
      model_->config().autoencoder.tiny ? "TAESD" : "a VAE", format_bytes(store_.bytes()),
      size_text(*usual.size), *usual.steps, *usual.scheduler, *usual.guidance);
}

uint64_t estimate_memory(const ImageModel& model) {
  // Counts the activations as large as the autoencoder's first level, in the plans of its encoder
  // and decoder. The UNet's plan adds less than one.
  constexpr uint64_t kLargeValues = 9;
  const PipelineConfig& config = model.config();
  const int scale = config.autoencoder.pixels_per_latent();
  const int pixels =
      std::min(model.defaults().size->pixels(), Autoencoder::kMostWholeLatents * scale * scale);
  uint64_t bytes =
      kLargeValues * sizeof(float) * pixels * padded_width(config.autoencoder.levels.front().width);
  for (const auto& folder :
       {config.folder / "text_encoder", config.folder / "unet", config.autoencoder_folder}) {
    std::error_code unreadable;  // Loading will report it.
    const uint64_t size = std::filesystem::file_size(pipeline::weights_in(folder), unreadable);
    bytes += unreadable ? 0 : size;
  }
  return bytes;
}

}  // namespace tandem::diffusion
