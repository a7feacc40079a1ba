#include "api/openai/logprobs.h"

#include <algorithm>
#include <cmath>

#include "base/utf8.h"

namespace tandem::api::openai {
namespace {

// JSON has no infinity. This is what OpenAI writes for a token that is all but impossible.
double finite(float logprob) { return std::isfinite(logprob) ? logprob : -9999.0; }

// Writes a map from token labels to log-probabilities, which includes the sampled token. If two
// tokens have one label, the likelier wins.
void write_likeliest(const GeneratedToken& token, const Tokenizer& tokenizer, JsonWriter& json) {
  std::vector<std::string> labels;
  const auto write = [&](TokenId id, float logprob) {
    std::string label = token_label(id, tokenizer);
    if (std::ranges::count(labels, label) != 0) return;
    json.key(label).number(finite(logprob));
    labels.push_back(std::move(label));
  };
  json.begin_object();
  for (const Alternative& other : token.alternatives) write(other.id, other.logprob);
  write(token.id, token.logprob);
  json.end_object();
}

}  // namespace

std::string token_label(TokenId id, const Tokenizer& tokenizer) {
  std::string bytes = tokenizer.token_bytes(id);
  if (bytes.empty()) return fmt::format("token_id:{}", id);
  if (utf8::find_invalid(bytes) == std::string::npos) return bytes;
  std::string label = "bytes:";
  for (const unsigned char byte : bytes) label += fmt::format("\\x{:02x}", byte);
  return label;
}

void write_chat_logprobs(const ChoiceDelta& delta, const Tokenizer& tokenizer,
                         const DecodeOptions& decode, JsonWriter& json) {
  const Detokenizer detokenizer(tokenizer, decode);
  const auto begin_entry = [&](TokenId id, float logprob) {
    json.begin_object().key("token").string(token_label(id, tokenizer));
    json.key("logprob").number(finite(logprob)).key("bytes").begin_list();
    if (!detokenizer.skips(id)) {
      for (const unsigned char byte : tokenizer.token_bytes(id)) json.integer(byte);
    }
    json.end_list();
  };
  json.begin_object().key("content").begin_list();
  for (const PlacedToken& placed : delta.tokens) {
    begin_entry(placed.token.id, placed.token.logprob);
    json.key("top_logprobs").begin_list();
    for (const Alternative& other : placed.token.alternatives) {
      begin_entry(other.id, other.logprob);
      json.end_object();
    }
    json.end_list().end_object();
  }
  json.end_list().key("refusal").null().end_object();
}

void write_completion_logprobs(const ChoiceDelta& delta, const Tokenizer& tokenizer,
                               JsonWriter& json) {
  const PlacedToken* unscored = delta.echoed.empty() ? nullptr : &delta.echoed.front();
  const auto column = [&](std::string_view name, bool needs_score, const auto& write) {
    json.key(name).begin_list();
    for (const auto* tokens : {&delta.echoed, &delta.tokens}) {
      for (const PlacedToken& placed : *tokens) {
        if (needs_score && &placed == unscored) {
          json.null();
        } else {
          write(placed);
        }
      }
    }
    json.end_list();
  };
  json.begin_object();
  column("tokens", false,
         [&](const PlacedToken& placed) { json.string(token_label(placed.token.id, tokenizer)); });
  column("token_logprobs", true,
         [&](const PlacedToken& placed) { json.number(finite(placed.token.logprob)); });
  column("top_logprobs", true,
         [&](const PlacedToken& placed) { write_likeliest(placed.token, tokenizer, json); });
  column("text_offset", false,
         [&](const PlacedToken& placed) { json.integer(static_cast<int64_t>(placed.offset)); });
  json.end_object();
}

}  // namespace tandem::api::openai
