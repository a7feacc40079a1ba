#include "api/llama_cpp/completion.h"

#include <algorithm>

#include "api/generation/record.h"
#include "api/llama_cpp/infill_prompt.h"
#include "api/llama_cpp/reply.h"
#include "api/openai/answer_format.h"
#include "api/openai/other_fields.h"
#include "api/openai/settings.h"

namespace tandem::api::llama_cpp {
namespace {

// A list may mix texts and token ids. Only a text at its start gets the usual first token.
std::vector<TokenId> read_mixed_prompt(const Field& field, const ServedModel& model) {
  const std::vector<Field> parts = field.required().is_list() ? field.items() : std::vector{field};
  if (parts.size() > 1 && std::ranges::all_of(parts, &Field::is_string))
    field.refuse("Send a request for each prompt, or send them to /v1/completions.");
  std::vector<TokenId> tokens;
  for (const Field& part : parts) {
    if (part.is_string()) {
      std::ranges::copy(encode_text(*part.string(), &part == parts.data(), model),
                        std::back_inserter(tokens));
    } else {
      tokens.push_back(static_cast<TokenId>(*part.required().integer(0, INT32_MAX)));
    }
  }
  if (tokens.empty()) field.reject("is empty. Give the model something to continue.");
  return tokens;
}

ReplyForm read_reply_form(Fields& body, const ServedModel& model) {
  constexpr size_t kMostFields = 64;
  ReplyForm form;
  form.model = openai::read_model_name(body, model);
  form.stream = body["stream"].boolean().value_or(false);
  form.has_tokens = body["return_tokens"].boolean().value_or(false);
  form.least_indent = body["n_indent"].integer(0).value_or(0);
  if (const auto limit = body["t_max_predict_ms"].number(); limit > 0)
    form.most_milliseconds = limit;
  for (const Field& path : body["response_fields"].items(kMostFields))
    form.fields.emplace_back(*path.required().string());
  return form;
}

// Its clients send every setting that they know, so these are reported and not refused.
void report_unsupported(Fields& body) {
  for (const char* name : {"samplers", "repeat_last_n"}) {
    if (body[name].value().truthy()) report_ignored(body[name]);
  }
  for (const char* name :
       {"n_keep", "t_max_prompt_ms", "timings_per_token", "min_keep", "post_sampling_probs"})
    static_cast<void>(body[name]);
}

Call read_call(std::string_view body, bool fills_in, const ServedModel& model,
               std::string_view tenant) {
  jinja::JsonReader reader = Fields::body_reader();
  Fields fields = Fields::parse(body, reader);
  ReplyForm form = read_reply_form(fields, model);
  const GenerationOptions options = openai::read_completion_options(fields, 0);
  if (options.choices > 1) fields["n"].refuse("Send it to /v1/completions.");
  GenerationSpec spec = options.spec(model);
  spec.tenant = tenant;
  spec.text.decode.continuation = true;
  spec.reports_progress = fields["return_progress"].boolean().value_or(false) && form.stream;
  const AnswerFormat format = openai::read_answer_format(fields, reader);
  if (fills_in) {
    const std::optional<Infill> infill = Infill::of(*model.tokenizer);
    if (!infill)
      fail<RequestError>(
          "This model has no fill-in-the-middle tokens. Use a model for code that has.");
    if (!options.ignore_eos)
      std::ranges::copy(infill->end_tokens(), std::back_inserter(spec.text.end_tokens));
    InfillPrompt prompt = read_infill_prompt(fields, *infill, spec.max_tokens, model);
    form.is_truncated = prompt.is_truncated;
    spec.add_prompt({std::move(prompt.tokens), std::nullopt});
  } else {
    spec.add_prompt({read_mixed_prompt(fields["prompt"], model), std::nullopt});
  }
  report_unsupported(fields);
  openai::check_other_fields(fields);
  constrain_completion(format, model, spec);
  Call call;
  call.requests = spec.requests(model);
  record_prompt(model, call.requests.front(), std::nullopt);
  call.stream = form.stream;
  call.reply = make_reply(std::move(spec), std::move(form), *model.tokenizer);
  return call;
}

}  // namespace

Call read_completion(std::string_view body, const ServedModel& model,
                     std::string_view /*request_id*/, std::string_view tenant) {
  return read_call(body, false, model, tenant);
}

Call read_infill(std::string_view body, const ServedModel& model, std::string_view /*request_id*/,
                 std::string_view tenant) {
  return read_call(body, true, model, tenant);
}

}  // namespace tandem::api::llama_cpp
