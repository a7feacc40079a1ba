#include "models/speech/speech_config.h"

#include <algorithm>
#include <set>

namespace tandem {
namespace {

// Without a list, all the heads of the later layers serve.
std::set<std::pair<int, int>> read_alignment_heads(const JsonValue& listed,
                                                   const SpeechConfig& speech) {
  std::set<std::pair<int, int>> found;
  for (const JsonValue& pair : listed.items()) {
    const std::vector<JsonValue> both = pair.items();
    if (both.size() != 2) pair.expect("a layer and a head");
    // A distilled model may still list its teacher's heads.
    const int layer = integer_in(both[0], {0, bounds::kLayers.most}).value_or(0);
    if (layer < speech.layers)
      found.emplace(layer, integer_in(both[1], {0, speech.heads - 1.0}).value_or(0));
  }
  if (!found.empty()) return found;
  for (int layer = speech.layers / 2; layer < speech.layers; ++layer) {
    for (int head = 0; head < speech.heads; ++head) found.emplace(layer, head);
  }
  return found;
}

}  // namespace

SpeechConfig read_speech_config(Config& config, const std::optional<JsonValue>& generation_config) {
  const auto setting = [&](std::string_view key) {
    return generation_config ? first_set((*generation_config)[key], config.json(key))
                             : config.json(key);
  };
  SpeechConfig speech;
  speech.mel_bins = config.size({"num_mel_bins", ""}, {8, 256}, 80);
  speech.layers = config.size({"decoder_layers", ""}, bounds::kLayers, 4);
  speech.heads = config.size({"decoder_attention_heads", ""}, bounds::kHeads, 6);
  for (const auto& [layer, head] : read_alignment_heads(setting("alignment_heads"), speech)) {
    if (std::ranges::count(speech.tapped_layers, layer) == 0) speech.tapped_layers.push_back(layer);
    speech.alignment_heads.push_back({static_cast<int>(speech.tapped_layers.size()) - 1, head});
  }
  for (const JsonValue& token : setting("suppress_tokens").items())
    speech.suppressed_tokens.push_back(integer_in(token, {0, bounds::kVocab.most}).value_or(0));
  return speech;
}

}  // namespace tandem
