#include "text/end_tokens.h"

#include <algorithm>

#include <limits>
#include "formats/gguf.h"

namespace tandem {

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
  const bool is_harmony = std::ranges::count(*tokens, kHarmonyTurnEnd) > 0;
  for (int64_t id = 0; id < std::ssize(*tokens); ++id) {
    const std::string& text = (*tokens)[id];
    if (!text.starts_with('<') || (is_harmony && text == kHarmonyMessageEnd)) continue;
    // Unless it is a control token, </s> is a tag of HTML.
    const bool is_control =
        kinds != nullptr && id < std::ssize(*kinds) && (*kinds)[id] == kControlToken;
    if (text == "</s>" ? is_control : std::ranges::count(kEndOfTurnNames, text) > 0) add(id);
  }
  return ends;
}

}  // namespace tandem
