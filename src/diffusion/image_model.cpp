#include "diffusion/image_model.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <random>

#include "base/error.h"
#include "hub/resolve.h"

namespace tandem::diffusion {
namespace {

constexpr int kSizeStep = 8;
constexpr int kLeastLatents = 8;  // Latents on each side.
constexpr int kHalf = 128;        // Half of a byte's range.
constexpr double kUsualStrength = 0.8;

// Models that were distilled for a few steps say so only through their schedulers.
ImageSettings usual_settings(const PipelineConfig& config, const SchedulerConfig& scheduler) {
  const int side = config.unet.sample_size * config.autoencoder.pixels_per_latent();
  const bool is_turbo =
      (scheduler.method == Method::euler || scheduler.method == Method::euler_ancestral) &&
      scheduler.spacing == Spacing::trailing && !scheduler.predicts_velocity;
  ImageSettings usual{Extent{side, side}, 50, 7.5, scheduler.name};
  if (is_turbo || scheduler.method == Method::lcm) {
    usual.steps = 4;
    usual.guidance = 1;
  }
  if (config.unet.guidance_width > 0) usual.guidance = 8.5;
  return usual;
}

template <class Number>
Number within(Number value, std::type_identity_t<Number> least, std::type_identity_t<Number> most,
              std::string_view name) {
  if (value >= least && value <= most) return value;
  fail<RequestError>("The {} is {}, but must be from {} to {}.", name, value, least, most);
}

bool has_transparency(const Image& image) {
  for (size_t at = Image::kAlpha; at < image.bytes.size(); at += Image::kChannels) {
    if (image.bytes[at] < kHalf) return true;
  }
  return false;
}

int luma(const uint8_t* pixel) {
  return (299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2] + 500) / 1000;
}

// Returns the image's own size. If that is over the limit, as a photo's often is, it is scaled to
// the default area.
Extent size_for(const Image& image, Extent usual, int most_pixels) {
  const double pixels = static_cast<double>(image.width) * image.height;
  const double scale = pixels > most_pixels ? std::sqrt(usual.pixels() / pixels) : 1;
  const auto side = [&](int length) {
    return static_cast<int>(std::lround(length * scale)) / kSizeStep * kSizeStep;
  };
  return {side(image.height), side(image.width)};
}

// Resizes the mask to the image, and judges each latent by its first pixel, as diffusers does.
std::vector<bool> latents_kept_by(const Image& given, Extent size, Extent latents) {
  const bool by_opacity = has_transparency(given);
  const Image mask = resized(given, size.width, size.height);
  std::vector<bool> kept;
  for (int64_t y = 0; y < latents.height; ++y) {
    for (int64_t x = 0; x < latents.width; ++x) {
      const uint8_t* pixel =
          mask.at(x * mask.width / latents.width, y * mask.height / latents.height);
      kept.push_back(by_opacity ? pixel[Image::kAlpha] >= kHalf : luma(pixel) < kHalf);
    }
  }
  if (std::ranges::count(kept, false) == 0) {
    fail<RequestError>(
        "The mask leaves nothing to paint. Make it transparent or white where the image is to "
        "change.");
  }
  return kept;
}

}  // namespace

Extent parse_size(std::string_view text) {
  const auto side = [&](std::string_view digits) {
    int value = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || end != digits.data() + digits.size() || value < 1 ||
        value > kLongestSide) {
      fail<RequestError>(
          "The size is '{}', but must be a width and a height of up to {}, such as 512x512.",
          printable(text), kLongestSide);
    }
    return value;
  };
  const size_t cross = text.find_first_of("xX");
  return {side(cross == std::string_view::npos ? "" : text.substr(cross + 1)),
          side(text.substr(0, cross))};
}

std::string size_text(Extent size) { return fmt::format("{}x{}", size.width, size.height); }

std::shared_ptr<const ImageModel> ImageModel::open(const std::string& name,
                                                   const ImageOptions& options) {
  const std::filesystem::path folder = resolve_model(name, Need::weights);
  std::optional<std::filesystem::path> autoencoder;
  if (options.autoencoder) autoencoder = resolve_model(*options.autoencoder, Need::weights);
  return std::make_shared<ImageModel>(read_pipeline_config(folder, autoencoder), options);
}

ImageModel::ImageModel(PipelineConfig config, const ImageOptions& options)
    : config_(std::move(config)),
      tokenizer_(config_.folder / "tokenizer"),
      most_pixels_(options.most_pixels),
      scheduler_(read_scheduler_config(config_, options.defaults.scheduler.value_or(""))),
      defaults_(usual_settings(config_, read_scheduler_config(config_, ""))) {
  defaults_.scheduler = scheduler_.name;
  if (tokenizer_.size() > static_cast<size_t>(config_.clip.vocabulary)) {
    fail(
        "{}: its tokenizer has {} tokens, and its text encoder only {}. Use files that go "
        "together.",
        config_.folder.string(), tokenizer_.size(), config_.clip.vocabulary);
  }
  if (options.defaults.size) defaults_.size = options.defaults.size;
  if (options.defaults.steps) defaults_.steps = options.defaults.steps;
  if (options.defaults.guidance) defaults_.guidance = options.defaults.guidance;
}

Extent ImageModel::latent_extent(Extent size) const {
  const int scale = config_.autoencoder.pixels_per_latent();
  return {size.height / scale, size.width / scale};
}

void ImageModel::check_size(Extent size) const {
  const int scale = config_.autoencoder.pixels_per_latent();
  const int step = std::max(kSizeStep, scale);
  for (const int side : {size.width, size.height}) {
    if (side % step == 0 && side >= kLeastLatents * scale && side <= kLongestSide) continue;
    fail<RequestError>(
        "The size is {}, but each side must be a multiple of {}, from {} to {}. Give another.",
        size_text(size), step, kLeastLatents * scale, kLongestSide);
  }
  if (size.pixels() > most_pixels_) {
    fail<RequestError>(
        "The size {} has {} pixels, and the limit is {}. Give a smaller size, or raise "
        "--max-generated-image-size.",
        size_text(size), size.pixels(), most_pixels_);
  }
}

SchedulerConfig ImageModel::scheduler_named(const std::optional<std::string>& name) const {
  try {
    return name ? read_scheduler_config(config_, *name) : scheduler_;
  } catch (const Error& error) {
    throw RequestError(error.what());
  }
}

std::vector<TokenId> ImageModel::tokenize(std::string_view text, std::string_view name,
                                          bool truncates) const {
  if (text.size() > kMostPromptBytes) {
    fail<RequestError>("The {} has {} bytes, and the limit is {}. Shorten it.", name, text.size(),
                       kMostPromptBytes);
  }
  std::vector<TokenId> ids = tokenizer_.encode(text);
  const size_t most = config_.clip.positions - 2;
  if (ids.size() > most && !truncates) {
    fail<RequestError>(
        "The {} has {} tokens, and the model reads only {}. Shorten it, or have it cut with "
        "truncate_prompt (--truncate-prompt).",
        name, ids.size(), most);
  }
  ids.resize(std::min(ids.size(), most));
  return ids;
}

void ImageModel::add_image(ImageRequest& request, ImageJob& job) const {
  const Image& image = *request.image;
  if (request.mask &&
      (request.mask->width != image.width || request.mask->height != image.height)) {
    fail<RequestError>("The mask is {}x{}, but must have the image's size, {}x{}.",
                       request.mask->width, request.mask->height, image.width, image.height);
  }
  if (request.mask) job.kept = latents_kept_by(*request.mask, job.size, latent_extent(job.size));
  job.strength =
      within(request.strength.value_or(request.mask ? 1 : kUsualStrength), 0, 1, "strength");
  job.image = resized(flattened(std::move(*request.image)), job.size.width, job.size.height);
}

ImageJob ImageModel::prepare(ImageRequest request) const {
  const ImageSettings& asked = request.settings;
  ImageJob job;
  job.size = asked.size.value_or(*defaults_.size);
  if (request.image && !asked.size) job.size = size_for(*request.image, job.size, most_pixels_);
  check_size(job.size);
  job.steps = static_cast<int>(
      within(asked.steps.value_or(*defaults_.steps), 1, kMostSteps, "number of steps"));
  job.guidance = within(asked.guidance.value_or(*defaults_.guidance), 0, kMostGuidance, "guidance");
  // PyTorch's generator reads only the low 32 bits of a seed.
  job.seed = request.seed ? static_cast<uint32_t>(*request.seed) : std::random_device()();
  job.scheduler = scheduler_named(asked.scheduler);

  const auto framed = [&](std::vector<TokenId> ids) {
    return tokenizer_.frame(std::move(ids), config_.clip.positions);
  };
  std::vector<TokenId> ids = tokenize(request.prompt, "prompt", request.truncate_prompt);
  job.prompt_tokens = static_cast<int>(ids.size());
  job.tokens = framed(std::move(ids));
  if (job.guidance > 1 && config_.unet.guidance_width == 0) {
    job.negative_tokens =
        framed(tokenize(request.negative_prompt, "negative prompt", request.truncate_prompt));
  } else if (!request.negative_prompt.empty()) {
    fail<RequestError>("The negative prompt would have no effect{}",
                       config_.unet.guidance_width > 0
                           ? " on this model. Leave it out."
                           : ". Leave it out, or raise the guidance above 1.");
  }
  job.truncated = request.truncate_prompt;
  job.prompt = std::move(request.prompt);
  job.negative_prompt = std::move(request.negative_prompt);

  if (request.image) {
    add_image(request, job);
  } else if (request.mask || request.strength) {
    fail<RequestError>("A {} needs an image to start from. Give one.",
                       request.mask ? "mask" : "strength");
  }
  job.schedule = make_schedule(job.scheduler, job.steps, job.strength);
  return job;
}

}  // namespace tandem::diffusion
