#include "api/generation/record.h"
#include "api/limits.h"
#include "api/openai/answer_format.h"
#include "api/openai/choices_reply.h"
#include "api/openai/completions.h"
#include "api/openai/logprobs.h"
#include "api/openai/other_fields.h"

namespace tandem::api::openai {
namespace {

constexpr int64_t kUsualMaxTokens = 16;  // This is OpenAI's default on this route.

class CompletionReply final : public ChoicesReply {
 public:
  CompletionReply(GenerationSpec spec, const Delivery& delivery, const Tokenizer& tokenizer,
                  std::string_view request_id)
      : ChoicesReply(std::move(spec), delivery, tokenizer, fmt::format("cmpl-{}", request_id),
                     "text_completion") {}

 private:
  [[nodiscard]] bool streams_opening() const override {
    return choices().spec().echo || delivery().token_ids;
  }

  void write_content(int index, const ChoiceDelta& delta, JsonWriter& json) const override {
    json.key("text").string(delta.text).key("logprobs");
    if (choices().spec().logprobs) {
      write_completion_logprobs(delta, tokenizer(), json);
    } else {
      json.null();
    }
    if (delta.opens && delivery().token_ids) {
      json.key("prompt_token_ids").token_ids(choices().prompt(index).tokens);
    }
  }
};

// Returns a field for each prompt, which is a text or a list of token ids.
std::vector<Field> split_prompts(const Field& field, int choices) {
  if (field.required().is_string()) return {field};
  if (!field.is_list() || !field.value().truthy()) {
    field.expect("a string, a list of token ids, or a list of either");
  }
  const std::vector<jinja::Value>& items = field.value().items();
  if (items.front().is_number()) return {field};
  if (items.size() * choices > limits::kAnswers) {
    field.reject(
        fmt::format("has {} prompts, which with n = {} ask for more than {} answers. "
                    "Split the request.",
                    items.size(), choices, limits::kAnswers));
  }
  return field.items();
}

Prompt read_prompt(const Field& field, bool add_special, bool echo, const ServedModel& model) {
  Prompt prompt;
  if (field.is_string()) {
    prompt.tokens = encode_text(*field.string(), add_special, model);
    if (echo) prompt.text = *field.string();
  } else if (field.is_list()) {
    prompt.tokens = field.token_ids();
  } else {
    field.expect("a string or a list of token ids");
  }
  if (prompt.tokens.empty()) field.reject("is empty. Give the model something to continue.");
  return prompt;
}

// Returns nothing if the request has no suffix.
std::optional<Infill> read_infill(Fields& body, const ServedModel& model, GenerationSpec& spec) {
  const Field suffix = body["suffix"];
  if (suffix.string().value_or("").empty()) return std::nullopt;
  const std::optional<Infill> infill = Infill::of(*model.tokenizer);
  if (!infill)
    suffix.refuse("This model has no fill-in-the-middle tokens. Use a model for code that has.");
  if (spec.echo) suffix.reject("cannot go with 'echo'. Leave one out.");
  if (!body["ignore_eos"].boolean().value_or(false))
    std::ranges::copy(infill->end_tokens(), std::back_inserter(spec.text.end_tokens));
  return infill;
}

}  // namespace

Call completion(std::string_view body, const ServedModel& model, std::string_view request_id,
                std::string_view tenant) {
  jinja::JsonReader reader = Fields::body_reader();
  Fields fields = Fields::parse(body, reader);
  Delivery delivery = read_delivery(fields, model);
  // A limit of 0 only scores the prompt.
  GenerationSpec spec = read_completion_options(fields, 0).spec(model, kUsualMaxTokens);
  spec.tenant = tenant;
  spec.text.decode.continuation = true;
  spec.logprobs = fields["logprobs"].integer(0, limits::kAlternatives);
  spec.echo = fields["echo"].boolean().value_or(false);
  const std::vector<Field> prompts = split_prompts(fields["prompt"], spec.choices);
  const bool add_special = fields["add_special_tokens"].boolean().value_or(true);
  const AnswerFormat format = read_answer_format(fields, reader);
  const std::optional<Infill> infill = read_infill(fields, model, spec);
  check_other_fields(fields);

  for (const Field& prompt : prompts) {
    if (infill) {
      spec.add_prompt({encode_infill(*infill, *prompt.required().string(),
                                     *fields["suffix"].string(), add_special, model),
                       std::nullopt});
    } else {
      spec.add_prompt(read_prompt(prompt, add_special, spec.echo, model));
    }
  }
  constrain_completion(format, model, spec);
  Call call;
  call.requests = delivery.requests(spec, model);
  for (size_t index = 0; index < prompts.size(); ++index) {
    const Field& prompt = prompts[index];
    record_prompt(model, call.requests[index * spec.choices],
                  prompt.is_string() && add_special && !infill ? prompt.string() : std::nullopt);
  }
  call.stream = delivery.stream;
  call.reply =
      std::make_unique<CompletionReply>(std::move(spec), delivery, *model.tokenizer, request_id);
  return call;
}

}  // namespace tandem::api::openai
