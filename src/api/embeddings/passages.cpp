#include "api/embeddings/passages.h"

#include <algorithm>
#include <cmath>

#include "api/generation/prompt.h"
#include "api/limits.h"
#include "text/tokenizer/character_edits.h"

namespace tandem::api::embeddings {
namespace {

std::optional<retrieval::Truncation> read_truncation(Fields& body, const ServedModel& model,
                                                     bool is_usual) {
  const Field count = body["truncate_prompt_tokens"];
  const bool keeps_end = body["truncation_side"].one_of({"left", "right"}) == "left";
  if (!body["truncate"].boolean().value_or(is_usual) && !count.is_set()) return std::nullopt;
  const int64_t asked = count.integer(-1, model.context_length).value_or(-1);
  const auto most = static_cast<int>(asked < 0 ? model.context_length : asked);
  const int special = retrieval::special_tokens_in(*model.tokenizer, model.encoder.ranks);
  if (most <= special) {
    count.reject(
        fmt::format("leaves no room beside the model's {} special tokens. Raise it.", special));
  }
  return retrieval::Truncation{most, keeps_end};
}

std::string read_prompt(const Field& field, const EncoderConfig& encoder) {
  const std::string name(field.string().value_or(encoder.default_prompt));
  if (name.empty()) return "";
  const auto found = encoder.prompts.find(name);
  if (found != encoder.prompts.end()) return found->second;
  std::string names;
  for (const auto& [each, prompt] : encoder.prompts)
    names += fmt::format("{}'{}'", names.empty() ? "" : " or ", printable(each));
  field.expect(names.empty() ? "left out, as the model has no prompts" : names);
}

}  // namespace

PassageReader::PassageReader(Fields& body, const ServedModel& model, bool usually_truncates)
    : model_(model),
      prompt_(read_prompt(body["prompt_name"], model.encoder)),
      truncation_(read_truncation(body, model, usually_truncates || model.truncates_inputs)) {}

std::vector<TokenId> PassageReader::tokens_of(const Field& text, bool is_first) const {
  std::string whole = is_first ? prompt_ : "";
  whole += text.required().string().value_or("");
  if (model_.encoder.lower_case) whole = lower_characters(MarkedText(whole)).view();
  return encode_text(whole, /*add_special=*/false, model_);
}

void PassageReader::add(retrieval::Passage passage, const Field& source) {
  const int64_t length = std::ssize(passage.tokens);
  if (length == 0) source.reject("is empty. Give it some text.");
  if (length > model_.context_length) {
    throw FieldError(
        fmt::format(
            "'{}' has {} tokens{}, and this model's maximum context length is {}. Split the "
            "text, set 'truncate' to true, or start the server with --truncate-inputs.",
            source.path(), length, model_.encoder.ranks ? " with the query" : "",
            model_.context_length),
        source.path(), "context_length_exceeded");
  }
  call_.tokens += length;
  if (std::cmp_greater(call_.tokens, limits::kPromptTokens)) {
    fail<RequestError>("The request has more than {} tokens. Split it.", limits::kPromptTokens);
  }
  call_.passages.push_back(std::move(passage));
}

void check_finite(std::span<const float> values) {
  if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return;
  fail(
      "The model gave a value that is not a number. Its weights may be damaged: download it "
      "again.");
}

}  // namespace tandem::api::embeddings
