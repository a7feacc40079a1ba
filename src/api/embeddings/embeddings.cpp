#include <fmt/format.h>

#include "api/base64.h"
#include "api/embeddings/passages.h"
#include "api/limits.h"
#include "api/openai/settings.h"
#include "json/writer.h"
#include "retrieval/pooling.h"

namespace tandem::api::embeddings {
namespace {

struct VectorForm {
  std::string model;
  int64_t dimensions;
  bool normalized;
  bool as_base64;
  int64_t tokens = 0;
};

// Each number has the fewest digits that read back as the same float.
std::string list_of_floats(std::span<const float> values) {
  fmt::memory_buffer text;
  for (const float value : values) {
    const size_t start = text.size();
    fmt::format_to(std::back_inserter(text), "{}{}", start == 0 ? '[' : ',', value);
    // Some clients treat 0 as an integer, and only 0.0 as a float.
    const std::string_view digits(text.data() + start, text.size() - start);
    if (digits.find_first_of(".e") == std::string_view::npos) text.append(std::string_view(".0"));
  }
  text.push_back(']');
  return fmt::to_string(text);
}

std::string write_vectors(std::vector<retrieval::Embedding> vectors, const VectorForm& form) {
  JsonWriter json;
  json.begin_object().key("object").string("list").key("model").string(form.model);
  json.key("data").begin_list();
  for (size_t index = 0; index < vectors.size(); ++index) {
    const std::span<float> vector = std::span(vectors[index]).first(form.dimensions);
    check_finite(vector);
    if (form.normalized) retrieval::normalize(vector);
    json.begin_object().key("object").string("embedding");
    json.key("index").integer(static_cast<int64_t>(index)).key("embedding");
    if (form.as_base64) {
      json.string(base64({reinterpret_cast<const char*>(vector.data()), vector.size_bytes()}));
    } else {
      json.raw(list_of_floats(vector));
    }
    json.end_object();
  }
  json.end_list().key("usage").begin_object().key("prompt_tokens").integer(form.tokens);
  return json.key("total_tokens").integer(form.tokens).end_object().end_object().take();
}

std::vector<Field> texts_in(const Field& input) {
  if (!input.required().is_list()) return {input};
  if (input.value().items().empty()) input.reject("is an empty list. Give it a text.");
  const jinja::Value& first = input.value().items().front();
  if (first.is(jinja::Value::Type::list) || first.is(jinja::Value::Type::integer)) {
    input.reject(
        "holds token ids, which may be another model's and would give wrong vectors. Send text: in "
        "LangChain, set check_embedding_ctx_length=False.");
  }
  return input.items(limits::kPassages);
}

}  // namespace

EncodingCall read_embeddings(std::string_view body, const ServedModel& model) {
  jinja::JsonReader json = Fields::body_reader();
  Fields fields = Fields::parse(body, json);
  VectorForm form{
      .model = openai::read_model_name(fields, model),
      .dimensions = fields["dimensions"].integer(1, model.dimensions).value_or(model.dimensions),
      .normalized = fields["normalize"].boolean().value_or(model.encoder.normalized),
      .as_base64 = fields["encoding_format"].one_of({"float", "base64"}) == "base64"};
  PassageReader reader(fields, model);
  const std::vector<Field> texts = texts_in(fields["input"]);
  fields.report_unread({"user"});
  for (const Field& text : texts) {
    reader.add(retrieval::frame_text(*model.tokenizer, reader.tokens_of(text, /*is_first=*/true),
                                     reader.truncation()),
               text);
  }
  EncodingCall call = std::move(reader).finish();
  form.tokens = call.tokens;
  call.reply = [form](auto vectors) { return write_vectors(std::move(vectors), form); };
  return call;
}

}  // namespace tandem::api::embeddings
