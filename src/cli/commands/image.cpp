#include <algorithm>
#include <chrono>

#include "api/images/reply.h"
#include "base/files.h"
#include "base/log.h"
#include "base/progress_bar.h"
#include "cli/flags/engine_flags.h"
#include "cli/flags/flag_values.h"
#include "cli/flags/image_flags.h"
#include "media/image_decoding.h"

namespace tandem::cli {
namespace {

constexpr size_t kMostFileBytes = size_t{256} << 20;

Image read_image(const std::string& file) {
  return decode_image(read_file(file, kMostFileBytes), printable(file));
}

class ImageCommand : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add_model(model_);
    flags.add("-p,--prompt", prompt_, "What to draw", "TEXT").required = true;
    flags
        .add("-o,--output", output_, "A .png, which carries its settings, a .jpg or a .webp",
             "FILE")
        .required = true;
    flags.add("--negative-prompt", negative_prompt_, "What to keep out of it", "TEXT");
    flags.add("--truncate-prompt", truncate_prompt_, "Cut a prompt that is too long for the model");
    flags.add("--seed", seed_, "By default a random one", "S");
    flags.add("-i,--image", image_, "An image to start from", "FILE");
    flags.add("--strength", strength_, "How much of it to change: 0.8 by default, or 1 with a mask",
              "SHARE");
    flags.add("--mask", mask_, "Change only where this image is transparent, or else white",
              "FILE");
    image_flags_.declare(flags, ": by default the model's own");
    engine_flags_.declare_execution(flags);
    flags.add("--json", json_, "Print the file's name and settings");
  }

  void run() override {
    diffusion::ImageOptions options = image_flags_.options();
    engine_flags_.check();
    const ImageFormat format = output_format();
    diffusion::ImageRequest asked = request();
    asked.settings = std::exchange(options.defaults, {.scheduler = options.defaults.scheduler});
    check_writable(output_);

    const auto model = diffusion::ImageModel::open(model_, options);
    const diffusion::ImageJob job = prepare(*model, std::move(asked));
    EngineHost host(engine_flags_);
    const auto pipeline = host.load(model, model_);
    const auto start = std::chrono::steady_clock::now();
    const Image image = draw(*pipeline, job);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;

    const std::string settings = api::images::describe_settings(job, job.seed, model_);
    write_file(output_, encode_image(image, {.format = format}, settings));
    log::info("wrote {} in {:.1f} s: {}, {} steps of {}, guidance {}, seed {}", printable(output_),
              took.count(), diffusion::size_text(job.size), job.steps, job.scheduler.name,
              job.guidance, job.seed);
    if (!json_) return;
    JsonWriter json;
    json.begin_object().key("path").string(output_).key("settings").raw(settings);
    json.key("seconds").number(took.count()).key("pack").string(host.pack_name());
    print(json.end_object().take() + "\n");
  }

 private:
  [[nodiscard]] ImageFormat output_format() const {
    std::string ending = std::filesystem::path(output_).extension().string();
    std::ranges::transform(ending, ending.begin(),
                           [](unsigned char letter) { return std::tolower(letter); });
    const auto format = ending.empty() ? ImageFormat::png : image_format_named(ending.substr(1));
    if (!format)
      fail<UsageError>("-o is '{}'. End it with .png, .jpg or .webp.", printable(output_));
    return *format;
  }

  [[nodiscard]] diffusion::ImageRequest request() const {
    if (seed_ && (*seed_ < -1 || *seed_ > UINT32_MAX)) {
      fail<UsageError>("--seed is {}; it must be from 0 to {}.", *seed_, UINT32_MAX);
    }
    if (!image_ && (mask_ || strength_))
      fail<UsageError>("{} needs --image too.", mask_ ? "--mask" : "--strength");
    return {.prompt = prompt_,
            .negative_prompt = negative_prompt_,
            .truncate_prompt = truncate_prompt_,
            .settings = {},
            .seed = seed_ == -1 ? std::nullopt : seed_,
            .image = image_ ? std::optional(read_image(*image_)) : std::nullopt,
            .mask = mask_ ? std::optional(read_image(*mask_)) : std::nullopt,
            .strength = strength_};
  }

  static diffusion::ImageJob prepare(const diffusion::ImageModel& model,
                                     diffusion::ImageRequest request) {
    try {
      return model.prepare(std::move(request));
    } catch (const RequestError& error) {
      throw UsageError(error.what());
    }
  }

  // Decoding the latents counts as about two steps of the progress bar.
  static Image draw(diffusion::Pipeline& pipeline, const diffusion::ImageJob& job) {
    ProgressBar bar(0);
    diffusion::Watcher watcher;
    watcher.on_step = [&](int done, int steps) {
      bar.show(done / (steps + 2.0),
               done < steps ? fmt::format("step {} of {}", done + 1, steps) : "decoding");
    };
    return pipeline.draw(job, job.seed, watcher);
  }

  std::string model_;
  std::string prompt_;
  std::string output_;
  std::string negative_prompt_;
  bool truncate_prompt_ = false;
  std::optional<int64_t> seed_;
  std::optional<std::string> image_;
  std::optional<double> strength_;
  std::optional<std::string> mask_;
  bool json_ = false;
  ImageFlags image_flags_;
  EngineFlags engine_flags_;
};

const Registration<ImageCommand> kImage("image", "Generate an image with a Stable Diffusion model");

}  // namespace
}  // namespace tandem::cli
