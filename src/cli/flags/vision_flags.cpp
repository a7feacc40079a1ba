#include "cli/flags/vision_flags.h"

#include "base/error.h"
#include "cli/flags/flag_values.h"
#include "hub/model_id.h"
#include "models/builder/json_settings.h"

namespace tandem::cli {

void VisionFlags::declare(Flags& flags) {
  flags
      .add("--mmproj", projector_,
           "A GGUF model's vision tower: by default the one that came with it", "FILE")
      .nickname = "-mm";
  flags.add("--no-mmproj,--language-model-only", text_only_,
            "Read only text, and keep no room for a vision tower");
  flags.add("--image-max-tokens", most_tokens_, "Shrink an image until it takes this many tokens",
            "N");
}

void VisionFlags::declare_limits(Flags& flags) {
  flags.add("--limit-mm-per-prompt", limits_,
            R"(Most images in a request: {"image": 100} by default)", "JSON");
  flags.add("--allowed-media-domains", hosts_,
            "Fetch images' URLs from these hosts, each HOST or HOST:PORT", "HOST");
}

vision::SightOptions VisionFlags::sight() const {
  if (projector_ && text_only_) fail<UsageError>("--mmproj cannot go with --no-mmproj. Give one.");
  return {!text_only_ && settings().most_images > 0,
          {projector_, read_count("--image-max-tokens", most_tokens_, 1, 1 << 16)}};
}

api::ImageSettings VisionFlags::settings() const {
  api::ImageSettings settings;
  try {
    const JsonValue limits = JsonValue::parse(limits_.value_or("{}"), "--limit-mm-per-prompt",
                                              R"(Give it as {"image": 4}.)");
    if (!limits.is_object()) limits.expect(R"(an object such as {"image": 4})");
    const JsonValue images = limits["image"];
    settings.most_images = integer_in(images.is_object() ? images["count"] : images, {0, 10'000})
                               .value_or(settings.most_images);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  for (const std::string& list : hosts_) {
    for (const std::string& host : split_names(list)) {
      if (host.empty() || host.find_first_of("/*@ ") != std::string::npos) {
        fail<UsageError>("--allowed-media-domains has '{}'. Give each as HOST or HOST:PORT.",
                         printable(host));
      }
      settings.hosts.push_back(hub::lower_case(host));
    }
  }
  return settings;
}

std::string_view VisionFlags::one_given() const {
  return first_given({{"--mmproj", projector_.has_value()},
                      {"--image-max-tokens", most_tokens_.has_value()},
                      {"--limit-mm-per-prompt", limits_.has_value()},
                      {"--allowed-media-domains", !hosts_.empty()}});
}

}  // namespace tandem::cli
