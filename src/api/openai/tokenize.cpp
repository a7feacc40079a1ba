#include "api/openai/answer_format.h"
#include "api/openai/completions.h"
#include "api/openai/logprobs.h"
#include "api/openai/messages.h"
#include "api/openai/other_fields.h"
#include "api/openai/settings.h"
#include "base/utf8.h"
#include "json/writer.h"

namespace tandem::api::openai {
namespace {

// Returns the tokens that /v1/completions or /v1/chat/completions would give the model.
std::vector<TokenId> read_tokens(Fields& body, jinja::JsonReader& reader, const ServedModel& model,
                                 std::string_view tenant) {
  const std::optional<bool> add_special =
      either(body["add_special_tokens"], body["add_special"]).boolean();
  const Field prompt = either(body["prompt"], body["content"]);
  if (!body["messages"].is_set()) {
    if (!prompt.is_set()) prompt.reject("is missing. Send it, or 'messages'.");
    if (const Field parses = body["parse_special"]; !parses.boolean().value_or(true))
      parses.refuse("A prompt's text may always spell control tokens. Leave it out.");
    check_other_fields(body);
    // Under llama.cpp's name for the text, its default applies too.
    return encode_text(*prompt.string(), add_special.value_or(body["prompt"].is_set()), model);
  }
  if (prompt.is_set()) prompt.reject("cannot go with 'messages'. Send one of them.");
  const ChatRequest request = read_chat_prompt(body, reader);
  check_other_fields(body);
  return tokenize_chat(request, model, tenant);
}

// A piece that is no whole text is a list of bytes.
void write_piece(TokenId id, const Tokenizer& tokenizer, JsonWriter& json) {
  const std::string bytes = tokenizer.token_bytes(id);
  json.begin_object().key("id").integer(id).key("piece");
  if (utf8::find_invalid(bytes) == std::string::npos) {
    json.string(bytes);
  } else {
    json.begin_list();
    for (const uint8_t byte : bytes) json.integer(byte);
    json.end_list();
  }
  json.end_object();
}

}  // namespace

std::string tokenize(std::string_view body, const ServedModel& model, std::string_view tenant) {
  jinja::JsonReader reader = Fields::body_reader();
  Fields fields = Fields::parse(body, reader);
  read_model_name(fields, model);
  const bool wants_labels = fields["return_token_strs"].boolean().value_or(false);
  const bool wants_pieces = fields["with_pieces"].boolean().value_or(false);
  const std::vector<TokenId> tokens = read_tokens(fields, reader, model, tenant);

  JsonWriter json;
  json.begin_object().key("count").integer(std::ssize(tokens));
  json.key("max_model_len").integer(model.context_length);
  if (wants_pieces) {
    json.key("tokens").begin_list();
    for (const TokenId id : tokens) write_piece(id, *model.tokenizer, json);
    json.end_list();
  } else {
    json.key("tokens").token_ids(tokens);
  }
  json.key("token_strs");
  if (wants_labels) {
    json.begin_list();
    for (const TokenId id : tokens) json.string(token_label(id, *model.tokenizer));
    json.end_list();
  } else {
    json.null();
  }
  return json.end_object().take();
}

std::string detokenize(std::string_view body, const ServedModel& model) {
  jinja::JsonReader reader = Fields::body_reader();
  Fields fields = Fields::parse(body, reader);
  read_model_name(fields, model);
  const Field tokens = fields["tokens"].required();
  const bool skip_special = fields["skip_special_tokens"].boolean().value_or(false);
  check_other_fields(fields);

  const size_t vocabulary = model.tokenizer->size();
  Detokenizer detokenizer(*model.tokenizer, {.keep_special = !skip_special});
  std::string text;
  for (const TokenId id : tokens.token_ids()) {
    if (std::cmp_greater_equal(id, vocabulary)) {
      tokens.reject(fmt::format("has the id {}. Use ids from 0 to {}.", id, vocabulary - 1));
    }
    text += detokenizer.push(id);
  }
  text += detokenizer.finish();
  return JsonWriter()
      .begin_object()
      .key("prompt")
      .string(text)
      .key("content")
      .string(text)
      .end_object()
      .take();
}

}  // namespace tandem::api::openai
