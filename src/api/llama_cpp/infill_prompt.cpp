#include "api/llama_cpp/infill_prompt.h"

#include <algorithm>

#include "base/utf8.h"

namespace tandem::api::llama_cpp {
namespace {

size_t character_start(std::string_view text, size_t at) {
  while (at < text.size() && utf8::is_continuation(text[at])) ++at;
  return std::min(at, text.size());
}

struct Surroundings {
  [[nodiscard]] size_t bytes() const {
    size_t sum = prefix.size() + suffix.size();
    for (const Infill::Excerpt& excerpt : excerpts)
      sum += excerpt.file_name.size() + excerpt.text.size();
    return sum;
  }

  // The prefix loses whole steps from its start, so that it starts at the same place after the next
  // keystroke, and stays in the cache.
  void shrink(size_t step) {
    if (!excerpts.empty()) {
      excerpts = excerpts.subspan(1);
    } else if (3 * suffix.size() > prefix.size() && suffix.size() > 3) {
      suffix = suffix.substr(0, character_start(suffix, suffix.size() / 8 * 5));
    } else if (prefix.empty()) {
      suffix = {};
    } else {
      prefix.remove_prefix(character_start(prefix, step));
    }
  }

  std::string_view prefix;
  std::string_view suffix;
  std::span<const Infill::Excerpt> excerpts;
};

}  // namespace

InfillPrompt read_infill_prompt(Fields& body, const Infill& infill,
                                std::optional<int64_t> max_tokens, const ServedModel& model) {
  constexpr size_t kMostExcerpts = 256;
  constexpr size_t kMostBytesOfAToken = 8;  // Code has about 4.
  std::vector<Infill::Excerpt> excerpts;
  for (const Field& item : body["input_extra"].items(kMostExcerpts)) {
    Fields extra(item.required());
    excerpts.push_back(
        {extra["filename"].string().value_or("tmp"), *extra["text"].required().string()});
  }
  std::string prefix(*body["input_prefix"].required().string());
  prefix += body["prompt"].string().value_or("");
  Surroundings text{prefix, *body["input_suffix"].required().string(), excerpts};

  const int64_t context = model.context_length;
  const auto room = static_cast<size_t>(
      context - std::min(max_tokens.value_or(context), std::max<int64_t>(context / 4, 1)));
  InfillPrompt prompt;
  for (;; prompt.is_truncated = true, text.shrink(room / 2 + 1)) {
    if (text.bytes() > kMostBytesOfAToken * room) continue;
    prompt.tokens = infill.encode(text.prefix, text.suffix, text.excerpts);
    model.tokenizer->add_missing_special(prompt.tokens);
    if (prompt.tokens.size() <= room || text.bytes() == 0) return prompt;
    // Many small files would otherwise each cost a pass over all the text.
    text.excerpts = text.excerpts.subspan(text.excerpts.size() / 8);
  }
}

}  // namespace tandem::api::llama_cpp
