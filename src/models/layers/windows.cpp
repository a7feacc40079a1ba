#include "models/layers/windows.h"

#include <algorithm>

namespace tandem {
namespace {

constexpr Key kLayerTypes{"layer_types", ""};
constexpr Bounds kGgufWindow{0, bounds::kPositions.most};

std::vector<int> listed_windows(Config& config, int window, int period, int layers) {
  std::vector<int> windows;
  for (const bool slides : layers_of_kind(config, "sliding_attention", period, layers)) {
    if (slides && window == 0)
      config.json(kWindowKey.json).expect("in use, as some layers are of sliding_attention");
    windows.push_back(slides ? window : 0);
  }
  return windows;
}

}  // namespace

int read_window(Config& config, const TransformerConfig& c, int json_default) {
  if (config.is_gguf()) {
    const int window = config.integer(kWindowKey, kGgufWindow).value_or(0);
    return window < c.context_length ? window : 0;
  }
  if (config.json(kWindowKey.json).absent()) return json_default;
  return config.integer(kWindowKey, bounds::kPositions).value_or(0);
}

void set_windows(Config& config, TransformerConfig& c, int window, int first) {
  if (config.json(kLayerTypes.json).is_set()) {
    c.windows = listed_windows(config, window, 1, c.layers);
    return;
  }
  for (int layer = 0; layer < c.layers; ++layer) c.windows[layer] = layer >= first ? window : 0;
}

void read_periodic_windows(Config& config, TransformerConfig& c, int json_default, int period,
                           bool gguf_has_flags) {
  if (config.is_gguf()) {
    const int window = config.integer(kWindowKey, kGgufWindow).value_or(0);
    // A list says which layers slide, and a single number is the period.
    const std::vector<int> pattern = config.gguf().per_layer(
        "attention.sliding_window_pattern", {0, bounds::kLayers.most}, c.layers, period);
    const bool is_list = gguf_has_flags || std::ranges::min(pattern) == 0;
    for (int i = 0; i < c.layers; ++i)
      c.windows[i] = (is_list ? pattern[i] : (i + 1) % pattern[i]) != 0 ? window : 0;
  } else {
    period = integer_in(config.json("sliding_window_pattern"), bounds::kLayers).value_or(period);
    c.windows = listed_windows(config, read_window(config, c, json_default), period, c.layers);
  }
  c.attention.drops_old_keys = std::ranges::min(c.windows) == 0;
}

std::vector<bool> layers_of_kind(Config& config, std::string_view other, int period, int layers) {
  const JsonValue listed = config.json(kLayerTypes.json);
  const std::vector<JsonValue> kinds = listed.items();
  if (listed.is_set() && std::ssize(kinds) != layers) {
    listed.expect(fmt::format("one name for each of {} layers", layers));
  }
  std::vector<bool> found(layers);
  for (int i = 0; i < layers; ++i) {
    found[i] = kinds.empty() ? (i + 1) % period != 0 : kinds[i].string() == other;
    if (!kinds.empty() && !found[i] && kinds[i].string() != "full_attention") {
      kinds[i].refuse(fmt::format("Use a model with full_attention and {} only.", other));
    }
  }
  return found;
}

void refuse_unread_windows(Config& config, int layers, int context_length) {
  if (!config.was_read(kWindowKey)) {
    const int64_t window = config.is_gguf() ? config.integer(kWindowKey, kGgufWindow).value_or(0)
                                            : config.json(kWindowKey.json).integer().value_or(0);
    if (window > 0 && window < context_length &&
        config.json("use_sliding_window").boolean().value_or(true)) {
      if (config.is_gguf()) config.gguf().refuse(kWindowKey.gguf);
      config.json(kWindowKey.json)
          .refuse(config.model_type() == "llama"
                      ? "A Llama with a window has the type mistral."
                      : "A model of this type has no window. Use a model without it.");
    }
  }
  if (!config.was_read(kLayerTypes)) listed_windows(config, 0, 1, layers);
}

}  // namespace tandem
