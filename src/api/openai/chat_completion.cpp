#include "api/generation/record.h"
#include "api/limits.h"
#include "api/openai/answer_format.h"
#include "api/openai/choices_reply.h"
#include "api/openai/completions.h"
#include "api/openai/logprobs.h"
#include "api/openai/messages.h"
#include "api/openai/other_fields.h"

namespace tandem::api::openai {
namespace {

class ChatReply final : public ChoicesReply {
 public:
  ChatReply(GenerationSpec spec, const Delivery& delivery, const Tokenizer& tokenizer,
            std::string_view request_id)
      : ChoicesReply(std::move(spec), delivery, tokenizer, fmt::format("chatcmpl-{}", request_id),
                     delivery.stream ? "chat.completion.chunk" : "chat.completion") {}

 private:
  [[nodiscard]] bool streams_opening() const override { return true; }

  void write_preface(JsonWriter& json) const override {
    if (delivery().token_ids) json.key("prompt_token_ids").token_ids(choices().prompt(0).tokens);
  }

  void write_calls(int answer, const ChoiceDelta& delta, JsonWriter& json) const {
    json.begin_list();
    for (const auto& [index, name, arguments, no_id] : delta.calls) {
      json.begin_object();
      if (delivery().stream) json.key("index").integer(index);
      if (name) {
        json.key("id").string(call_id(id(), choices().prompt(0).tokens.size(), answer, index));
        json.key("type").string("function");
      }
      json.key("function").begin_object();
      if (name) json.key("name").string(*name);
      json.key("arguments").string(arguments).end_object().end_object();
    }
    json.end_list();
  }

  void write_content(int index, const ChoiceDelta& delta, JsonWriter& json) const override {
    json.key(delivery().stream ? "delta" : "message").begin_object();
    if (delta.opens) json.key("role").string("assistant");
    if (!delta.reasoning.empty()) json.key("reasoning_content").string(delta.reasoning);
    const bool has_other = !delta.reasoning.empty() || !delta.calls.empty();
    if (!delivery().stream && delta.text.empty() && !delta.calls.empty()) {
      json.key("content").null();
    } else if (delta.opens || !delta.text.empty() || (!delta.finish && !has_other)) {
      json.key("content").string(delta.text);
    }
    if (!delta.calls.empty()) write_calls(index, delta, json.key("tool_calls"));
    if (!delivery().stream) json.key("refusal").null();
    json.end_object().key("logprobs");
    const GenerationSpec& spec = choices().spec();
    if (spec.logprobs && !delta.tokens.empty()) {
      write_chat_logprobs(delta, tokenizer(), spec.text.decode, json);
    } else {
      json.null();
    }
  }
};

std::optional<int> read_logprobs(Fields& body) {
  const Field top = body["top_logprobs"];
  const auto alternatives = static_cast<int>(top.integer(0, limits::kAlternatives).value_or(0));
  if (body["logprobs"].boolean().value_or(false)) return alternatives;
  if (alternatives > 0) top.reject("needs logprobs. Set 'logprobs' to true.");
  return std::nullopt;
}

}  // namespace

Call chat_completion(std::string_view body, const ServedModel& model, std::string_view request_id,
                     std::string_view tenant) {
  jinja::JsonReader reader = Fields::body_reader();
  Fields fields = Fields::parse(body, reader);
  Delivery delivery = read_delivery(fields, model);
  GenerationOptions options = read_completion_options(fields, 1);
  const std::optional<int> logprobs = read_logprobs(fields);
  ChatRequest request = read_chat_prompt(fields, reader);
  request.options = std::move(options);
  check_other_fields(fields);

  auto [spec, variables] = prepare_chat(request, model, tenant);
  spec.logprobs = logprobs;
  Call call;
  call.requests = delivery.requests(spec, model);
  record_chat(model, call.requests.front(), variables);
  call.stream = delivery.stream;
  call.reply = std::make_unique<ChatReply>(std::move(spec), delivery, *model.tokenizer, request_id);
  return call;
}

}  // namespace tandem::api::openai
