#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/hashing.h"
#include "engine/sampling/sampling.h"
#include "text/chat_template.h"
#include "text/grammar/constraint.h"
#include "text/jinja/value.h"

namespace tandem::diffusion {
class ImageModel;
}

namespace tandem::api {

enum class ModelType : uint8_t { text, image, embedding, rerank };

// As /v1/models has it.
inline std::string_view type_name(ModelType type) {
  constexpr std::array<std::string_view, 4> kNames{"text", "image", "embedding", "rerank"};
  return kNames.at(static_cast<size_t>(type));
}

// What a dialect needs to know of a model to turn requests into tokens and back. Immutable.
struct ServedModel {
  std::vector<std::string> names;  // Requests may use any. There is at least one.
  std::string source;              // As the operator named it.
  std::string owner = "tandem";    // The program that runs it.
  int context_length = 0;
  Digest fingerprint{};
  int64_t loaded_at = 0;                                // Unix time.
  std::shared_ptr<const diffusion::ImageModel> images;  // If it is one, the rest is unset.
  std::shared_ptr<const Tokenizer> tokenizer;
  ModelType type = ModelType::text;
  EncoderConfig encoder;  // If it embeds or reranks.
  int dimensions = 0;     // Of its vectors.
  std::optional<ChatTemplate> chat_template;
  GenerationDefaults model_defaults;
  std::shared_ptr<grammar::ConstraintCache> constraints =
      std::make_shared<grammar::ConstraintCache>();

  // The operator's, which overrule the model's and yield to a request's.
  SamplingRequest sampling_defaults;
  std::optional<int64_t> default_max_tokens;
  jinja::Value template_arguments;  // A dict, or undefined.

  std::function<void(std::string_view line)> record;  // For --record. Any thread may call it.

  // What the operator wrote, if anything, for a gateway that is to read requests in our place.
  struct OperatorText {
    std::string chat_template;
    std::string generation_config;
    std::string template_arguments;
  } operator_text;
};

}  // namespace tandem::api
