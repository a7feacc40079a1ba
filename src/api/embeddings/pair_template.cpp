#include "api/embeddings/pair_template.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "api/generation/prompt.h"
#include "base/error.h"
#include "json/writer.h"
#include "text/jinja/json_input.h"

namespace tandem::api::embeddings {
namespace {

constexpr std::string_view kQueryMark = "{query}";
constexpr std::string_view kDocumentMark = "{document}";

std::optional<std::string> as_jinja(const std::string& text) {
  const size_t query = text.find(kQueryMark);
  const size_t document = text.find(kDocumentMark, query);
  if (document == std::string::npos) return std::nullopt;
  const auto literal = [&](size_t begin, size_t end) {
    return JsonWriter().string(std::string_view(text).substr(begin, end - begin)).take();
  };
  return fmt::format("{{{{ {} ~ messages[-2].content ~ {} ~ messages[-1].content ~ {} }}}}",
                     literal(0, query), literal(query + kQueryMark.size(), document),
                     literal(document + kDocumentMark.size(), text.size()));
}

// The roles are those of sentence-transformers.
MarkedText render_pair(const ChatTemplate& chat, std::string_view instruction,
                       std::string_view query) {
  nlohmann::ordered_json messages = nlohmann::ordered_json::array();
  const auto add = [&](std::string_view role, std::string_view content) {
    messages.push_back({{"role", role}, {"content", content}});
  };
  if (!instruction.empty()) add("system", instruction);
  add("query", query);
  add("document", kDocumentMark);
  return chat.render(
      jinja::from_request({{"messages", messages}, {"add_generation_prompt", false}}));
}

bool lays_out_pairs(const ChatTemplate& chat) {
  try {
    const MarkedText text = render_pair(chat, "", kQueryMark);
    return text.view().find(kDocumentMark, text.view().find(kQueryMark)) != std::string_view::npos;
  } catch (const RequestError&) {
    return false;
  }
}

}  // namespace

std::optional<ChatTemplate> find_pair_template(const EncoderConfig& encoder,
                                               const std::shared_ptr<const Tokenizer>& tokenizer,
                                               const std::string& name) {
  if (!encoder.ranks || !encoder.is_language_model) return std::nullopt;
  const std::optional<std::string> source = as_jinja(encoder.pair_template);
  std::optional<ChatTemplate> chat =
      source ? ChatTemplate(*source, name, tokenizer) : ChatTemplate::of_model(tokenizer, name);
  if (chat && lays_out_pairs(*chat)) return chat;
  if (!encoder.answers) return std::nullopt;
  fail("{}: its chat template has no place for a query and a document. Download the model again.",
       name);
}

PairTemplate::PairTemplate(const ServedModel& model, std::string_view instruction,
                           std::string_view query)
    : model_(model) {
  const MarkedText text = render_pair(*model.chat_template, instruction, query);
  const size_t mark = text.view().rfind(kDocumentMark);
  if (mark == std::string_view::npos)
    fail<RequestError>("The model's chat template drops the documents of this query. Reword it.");
  before_ = text.slice(0, mark);
  after_ = text.slice(mark + kDocumentMark.size(), text.size());
  tokens_before_ = std::ssize(encode_chat(before_, {}, /*add_special=*/false, model).tokens);
  tokens_after_ = std::ssize(encode_chat(after_, {}, /*add_special=*/false, model).tokens);
}

retrieval::Passage PairTemplate::frame(
    std::string_view document, const std::optional<retrieval::Truncation>& truncation) const {
  MarkedText text = before_;
  text.append(document, Origin::request);
  text.append(after_);
  std::vector<TokenId> tokens = encode_chat(text, {}, /*add_special=*/false, model_).tokens;
  const int64_t length = std::ssize(tokens);
  if (!truncation || length <= truncation->most_tokens) return {std::move(tokens)};
  const int64_t excess = length - truncation->most_tokens;
  const int64_t latest = std::max<int64_t>(truncation->most_tokens - tokens_after_, 0);
  const auto first =
      tokens.begin() + (truncation->keeps_end ? std::min(tokens_before_, latest) : latest);
  tokens.erase(first, first + excess);
  return {std::move(tokens)};
}

}  // namespace tandem::api::embeddings
