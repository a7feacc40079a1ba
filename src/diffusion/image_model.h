#pragma once

#include <optional>
#include <string>

#include "diffusion/float_image.h"
#include "diffusion/schedule.h"
#include "text/clip_tokenizer.h"

namespace tandem::diffusion {

inline constexpr int kMostSteps = 200;
inline constexpr double kMostGuidance = 30;
inline constexpr int kLongestSide = 4096;
inline constexpr size_t kMostPromptBytes = 32'000;

// Parses a size such as "512x768", width first. Anything else is a RequestError.
Extent parse_size(std::string_view text);
std::string size_text(Extent size);

// Holds the settings that a request or the operator may give. The model has a default for each.
struct ImageSettings {
  std::optional<Extent> size = std::nullopt;
  std::optional<int64_t> steps = std::nullopt;
  std::optional<double> guidance = std::nullopt;
  std::optional<std::string> scheduler = std::nullopt;
};

struct ImageRequest {
  std::string prompt;
  std::string negative_prompt;
  bool truncate_prompt = false;
  ImageSettings settings;
  std::optional<int64_t> seed;
  std::optional<Image> image;  // The image to start from.
  std::optional<Image> mask;   // Marks the area to repaint by transparency, or else by white.
  std::optional<double> strength;
};

// A request that has been checked, with every default filled in.
struct ImageJob {
  std::string prompt;
  std::string negative_prompt;
  std::vector<TokenId> tokens;
  std::vector<TokenId> negative_tokens;  // Empty without classifier-free guidance.
  int prompt_tokens = 0;
  bool truncated = false;  // True if the prompt was allowed to be truncated.
  Extent size;
  int steps = 0;
  double guidance = 0;
  uint32_t seed = 0;
  SchedulerConfig scheduler;
  Schedule schedule;
  std::optional<Image> image;  // Opaque, and resized to `size`.
  double strength = 1;
  std::vector<bool> kept;  // Which latents the mask keeps. Empty without a mask.
};

struct ImageOptions {
  std::optional<std::string> autoencoder;  // A folder, or a name on the hub.
  ImageSettings defaults;
  int most_pixels = 2048 * 1024;
};

// Holds everything about an image model but its weights. Immutable, so threads may share one.
class ImageModel {
 public:
  // Downloads any of the model's files that the hub's cache lacks.
  static std::shared_ptr<const ImageModel> open(const std::string& name,
                                                const ImageOptions& options);

  ImageModel(PipelineConfig config, const ImageOptions& options);

  [[nodiscard]] const PipelineConfig& config() const { return config_; }
  [[nodiscard]] const ImageSettings& defaults() const { return defaults_; }  // Every field is set.
  [[nodiscard]] Extent latent_extent(Extent size) const;

  // Throws a RequestError that names what is wrong.
  [[nodiscard]] ImageJob prepare(ImageRequest request) const;

 private:
  void check_size(Extent size) const;
  [[nodiscard]] SchedulerConfig scheduler_named(const std::optional<std::string>& name) const;
  [[nodiscard]] std::vector<TokenId> tokenize(std::string_view text, std::string_view name,
                                              bool truncates) const;
  void add_image(ImageRequest& request, ImageJob& job) const;

  PipelineConfig config_;
  ClipTokenizer tokenizer_;
  int most_pixels_;
  SchedulerConfig scheduler_;
  ImageSettings defaults_;
};

}  // namespace tandem::diffusion
