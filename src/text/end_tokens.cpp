#include "text/end_tokens.h"

#include <algorithm>
#include <limits>

#include "formats/gguf.h"

namespace tandem {

std::vector<std::string_view> end_of_turn_names(
    const std::function<bool(std::string_view text)>& has_token) {
  std::vector<std::string_view> names{"<|im_end|>",
                                      "<|endoftext|>",
                                      "<|eot_id|>",
                                      "<|eom_id|>",
                                      "<|end_of_text|>",
                                      "<|eot|>",
                                      "<|return|>",
                                      "<|call|>",
                                      "<end_of_turn>",
                                      "<turn|>",
                                      "<|tool_response>",
                                      "<eos>",
                                      "[e~[",
                                      "<\uFF5Cend\u2581of\u2581sentence\uFF5C>"};
  // In Harmony and in Muse's format, these two close only one message of a turn.
  if (!has_token("<|return|>")) names.emplace_back("<|end|>");
  if (!has_token("<|message|>")) names.emplace_back("<|eom|>");
  // GLM ends its turn by opening the next.
  if (has_token("<|observation|>")) names.insert(names.end(), {"<|user|>", "<|observation|>"});
  // Kimi's are ordinary words elsewhere.
  if (has_token("<|im_middle|>")) names.insert(names.end(), {"[EOS]", "[EOT]"});
  return names;
}

std::vector<TokenId> gguf_end_tokens(const GgufMetadata& metadata) {
  constexpr int64_t kControlToken = 3;
  std::vector<TokenId> ends;
  const auto add = [&](int64_t id) {
    if (id >= 0 && id <= std::numeric_limits<TokenId>::max())
      ends.push_back(static_cast<TokenId>(id));
  };
  for (const auto* key : {"eos_token_id", "eot_token_id", "eom_token_id"}) {
    add(metadata.integer("tokenizer.ggml." + std::string(key)).value_or(-1));
  }
  // Ollama's converter writes them all.
  if (const auto* ids = metadata.integers("tokenizer.ggml.eos_token_ids"))
    std::ranges::for_each(*ids, add);

  const auto* tokens = metadata.strings("tokenizer.ggml.tokens");
  const auto* kinds = metadata.integers("tokenizer.ggml.token_type");
  if (tokens == nullptr) return ends;
  const std::vector<std::string_view> names = end_of_turn_names(
      [&](std::string_view text) { return std::ranges::count(*tokens, text) > 0; });
  for (int64_t id = 0; id < std::ssize(*tokens); ++id) {
    const std::string& text = (*tokens)[id];
    if (!text.starts_with('<') && !text.starts_with('[')) continue;
    // Unless it is a control token, </s> is a tag of HTML.
    const bool is_control =
        kinds != nullptr && id < std::ssize(*kinds) && (*kinds)[id] == kControlToken;
    if (text == "</s>" ? is_control : std::ranges::count(names, text) > 0) add(id);
  }
  return ends;
}

}  // namespace tandem
