#include "cli/flags/image_flags.h"

#include "base/error.h"
#include "cli/flags/flag_values.h"

namespace tandem::cli {

void ImageFlags::declare(Flags& flags, const std::string& use, const std::string& use_of_steps) {
  flags.add("--size", size_, "An image's size" + use, "WxH");
  flags.add("--steps", steps_, "Denoising steps" + (use_of_steps.empty() ? use : use_of_steps),
            "N");
  flags.add("--guidance", guidance_, "How closely to follow the prompt" + use, "G");
  flags.add("--scheduler", scheduler_, "How to step" + use).choices = diffusion::scheduler_names();
  flags.add("--vae", autoencoder_,
            "An autoencoder in place of an image model's, such as madebyollin/taesd", "MODEL");
  flags.add("--max-generated-image-size", most_pixels_,
            "Most pixels in an image: 2097152 by default", "N");
}

diffusion::ImageOptions ImageFlags::options() const {
  diffusion::ImageOptions options;
  try {
    if (size_) options.defaults.size = diffusion::parse_size(*size_);
  } catch (const RequestError& error) {
    fail<UsageError>("--size: {}", error.what());
  }
  options.defaults.steps = read_count("--steps", steps_, 1, diffusion::kMostSteps);
  if (guidance_)
    read_number("--guidance", guidance_, 0, diffusion::kMostGuidance,
                options.defaults.guidance.emplace());
  options.defaults.scheduler = scheduler_;
  options.autoencoder = autoencoder_;
  read_count("--max-generated-image-size", most_pixels_, 1,
             diffusion::kLongestSide * diffusion::kLongestSide, options.most_pixels);
  return options;
}

std::string_view ImageFlags::one_given() const {
  return first_given({{"--size", size_.has_value()},
                      {"--steps", steps_.has_value()},
                      {"--guidance", guidance_.has_value()},
                      {"--scheduler", scheduler_.has_value()},
                      {"--vae", autoencoder_.has_value()},
                      {"--max-generated-image-size", most_pixels_.has_value()}});
}

}  // namespace tandem::cli
