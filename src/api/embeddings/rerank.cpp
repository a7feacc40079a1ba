#include <algorithm>
#include <numeric>

#include "api/embeddings/pair_template.h"
#include "api/embeddings/passages.h"
#include "api/limits.h"
#include "api/openai/settings.h"
#include "base/portable_math.h"
#include "json/writer.h"

namespace tandem::api::embeddings {
namespace {

struct RankingForm {
  std::string id;
  std::string model;
  int64_t count;
  bool sigmoid;
  std::vector<std::string> documents;  // This is empty if they are not to be returned.
  int64_t tokens = 0;
};

std::string write_ranking(const std::vector<retrieval::Embedding>& logits,
                          const RankingForm& form) {
  for (const retrieval::Embedding& logit : logits) check_finite(logit);
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int index) { return std::pair(-logits[index].front(), index); });
  order.resize(std::min(form.count, std::ssize(order)));

  JsonWriter json;
  json.begin_object().key("id").string(form.id).key("object").string("list");
  json.key("model").string(form.model).key("results").begin_list();
  for (const int index : order) {
    const double logit = logits[index].front();
    json.begin_object().key("index").integer(index).key("relevance_score");
    json.number(form.sigmoid ? 1 / (1 + portable::exp(-std::clamp(logit, -80.0, 80.0))) : logit);
    if (!form.documents.empty())
      json.key("document").begin_object().key("text").string(form.documents[index]).end_object();
    json.end_object();
  }
  json.end_list().key("usage").begin_object().key("prompt_tokens").integer(form.tokens);
  return json.key("total_tokens").integer(form.tokens).end_object().end_object().take();
}

Field text_of(const Field& document) {
  if (!document.value().is(jinja::Value::Type::dict)) return document;
  Fields members(document);
  Field text = members["text"];
  members.report_unread();
  return text;
}

// Reads the query, and returns what makes a passage of it and a document.
std::function<retrieval::Passage(const Field&)> framing(Fields& fields, const PassageReader& reader,
                                                        const ServedModel& model) {
  if (model.chat_template) {
    const std::string_view instruction = fields["instruction"].string().value_or(reader.prompt());
    const PairTemplate chat(model, instruction, fields["query"].required().string().value_or(""));
    return [chat, &reader](const Field& document) {
      return chat.frame(document.required().string().value_or(""), reader.truncation());
    };
  }
  const std::vector<TokenId> query = reader.tokens_of(fields["query"], /*is_first=*/true);
  const int64_t most = fields["max_tokens_per_doc"].integer(1).value_or(Field::kUnbounded);
  return [query, most, &reader, &model](const Field& document) {
    std::vector<TokenId> tokens = reader.tokens_of(document, /*is_first=*/false);
    tokens.resize(std::min(std::ssize(tokens), most));
    return retrieval::frame_pair(*model.tokenizer, query, tokens, reader.truncation());
  };
}

}  // namespace

EncodingCall read_rerank(std::string_view body, const ServedModel& model,
                         std::string_view request_id, bool is_cohere) {
  jinja::JsonReader json = Fields::body_reader();
  Fields fields = Fields::parse(body, json);
  const int64_t top = fields["top_n"].integer(0).value_or(0);
  RankingForm form{
      .id = fmt::format("rerank-{}", request_id),
      .model = openai::read_model_name(fields, model),
      .count = top > 0 ? top : Field::kUnbounded,
      .sigmoid = !fields["raw_scores"].boolean().value_or(!is_cohere && !model.encoder.sigmoid),
      .documents = {}};
  const bool returns_documents = fields["return_documents"].boolean().value_or(!is_cohere);
  PassageReader reader(fields, model, is_cohere);
  const Field list = fields["documents"].required();
  const std::vector<Field> documents = list.items(limits::kPassages);
  if (documents.empty()) list.reject("is an empty list. Give it a text.");
  const auto frame = framing(fields, reader, model);
  fields.report_unread({"user"});
  for (const Field& document : documents) {
    const Field text = text_of(document);
    reader.add(frame(text), text);
    if (returns_documents) form.documents.emplace_back(text.string().value_or(""));
  }
  EncodingCall call = std::move(reader).finish();
  form.tokens = call.tokens;
  call.reply = [form = std::move(form)](const auto& logits) { return write_ranking(logits, form); };
  return call;
}

}  // namespace tandem::api::embeddings
