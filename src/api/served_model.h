#pragma once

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

namespace tandem::api {

// What a model is for. Each type is one constant, so pointers to types can be compared.
struct ModelType {
  std::string_view name;  // The "type" in /v1/models.
  std::string_view noun;  // How errors speak of such a model.
  std::string_view path;  // Where errors send a client that wants to use it.
};

inline constexpr ModelType kTextModel{"text", "a language model", "/v1/chat/completions"};

// What a dialect needs to know of a model to turn requests into tokens and back. Immutable.
struct ServedModel {
  std::vector<std::string> names;  // Requests may use any. There is at least one.
  std::string source;              // As the operator named it.
  std::string owner = "tandem";    // The program that runs it.
  int context_length = 0;
  Digest fingerprint{};
  int64_t loaded_at = 0;  // Unix time.
  std::shared_ptr<const Tokenizer> tokenizer;
  const ModelType* type = nullptr;  // It is null until the model's files have been opened.
  EncoderConfig encoder;            // If it embeds or reranks.
  int dimensions = 0;               // Of its vectors.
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

// Returns the name that a request uses for the model, or the model's first if it gave none. A name
// that the model does not have is an UnknownModel.
std::string requested_name(std::string_view name, const ServedModel& model);

}  // namespace tandem::api
