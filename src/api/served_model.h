#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/image_settings.h"
#include "base/hashing.h"
#include "engine/sampling/sampling.h"
#include "models/encoder/encoder_config.h"
#include "text/chat_template.h"
#include "text/grammar/constraint.h"
#include "text/jinja/value.h"

namespace tandem::speech {
struct Vocabulary;
}

namespace tandem::api {

// A type says what a model is for. Each type is one constant, so pointers to types can be compared.
struct ModelType {
  std::string_view name;  // This is the "type" in /v1/models.
  std::string_view noun;  // Errors call such a model this.
  std::string_view path;  // Errors send a client to this route to use such a model.
};

inline constexpr ModelType kTextModel{"text", "a language model", "/v1/chat/completions"};

// What a model's files say of it, for clients that list models.
struct ModelFacts {
  std::string architecture;
  int64_t parameters = 0;
  uint64_t file_bytes = 0;
  bool is_gguf = false;
  int usual_context = 0;  // A model that is not loaded will have this context, if memory allows.
  int slots = 1;          // It computes this many answers at once.
  // A language model has some of "chat", "tools", "reasoning" and "infill".
  std::vector<std::string_view> features;
};

// A ServedModel has what a protocol needs to turn requests into tokens and back. It is immutable
// once it is served.
struct ServedModel {
  std::vector<std::string> names;  // A request may use any of these. There is at least one.
  // It may use these too, in any form with the same normal_name().
  std::vector<std::string> aliases;
  // Its Modelfile wraps each prompt, and it has no chat template to do that with.
  bool lacks_modelfile_prompt = false;
  bool is_removable = false;     // /api/delete can take its files.
  std::string parent;            // A LoRA adapter has its model's name here.
  std::string source;            // This is the model as the operator named it.
  std::string owner = "tandem";  // This names the program that runs the model.
  int context_length = 0;
  ModelFacts facts;
  Digest fingerprint{};
  int64_t loaded_at = 0;  // This is in Unix time.
  std::shared_ptr<const Tokenizer> tokenizer;
  const ModelType* type = nullptr;  // This is null until the model's files have been opened.
  EncoderConfig encoder;            // This applies if the model embeds or reranks.
  int dimensions = 0;               // An embedding has this many values.
  std::shared_ptr<const speech::Vocabulary> speech;  // This is set for a speech model.
  std::optional<ChatTemplate> chat_template;
  ImageSettings images;
  GenerationDefaults model_defaults;
  // A Modelfile gives these to a request that has none of its own.
  std::string default_system;
  std::vector<std::string> default_stops;
  bool truncates_inputs =
      false;  // An encoder cuts a text that is too long, unless a request says otherwise.
  std::shared_ptr<grammar::ConstraintCache> constraints =
      std::make_shared<grammar::ConstraintCache>();

  // The operator's defaults overrule the model's, and yield to a request's settings.
  SamplingRequest sampling_defaults;
  std::optional<int64_t> default_max_tokens;
  jinja::Value template_arguments;  // This is a dict, or undefined.

  std::function<void(std::string_view line)> record;  // Any thread may call this, for --record.

  // The operator's settings are also kept as text, for a gateway that reads requests in this
  // worker's place.
  struct OperatorText {
    std::string chat_template;
    std::string generation_config;
    std::string template_arguments;
  } operator_text;
};

// Tells whether `name` is a form of one of these aliases.
bool is_alias(std::string_view name, std::span<const std::string> aliases);

// Lists ModelFacts::features. `chat_template` may be absent.
std::vector<std::string_view> text_features(const Tokenizer& tokenizer,
                                            const std::optional<ChatTemplate>& chat_template);

// Returns the name that a request uses for the model, or the model's first if it gave none. A name
// that the model does not have is an UnknownModel.
std::string requested_name(std::string_view name, const ServedModel& model);

}  // namespace tandem::api
