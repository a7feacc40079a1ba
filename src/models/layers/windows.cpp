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

std::string layer_kind(const JsonValue& name) {
  const std::string kind = name.string().value_or("");
  if (kind == "deepseek_sparse_attention" || kind == "minimax_m3_sparse" ||
      kind == "qwen_sparse_attention")
    return "indexed_attention";
  return kind == "mamba" ? "linear_attention" : kind == "attention" ? "full_attention" : kind;
}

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
                           FullLayer full) {
  const auto slides = [&](int layer, int every) {
    return (full == FullLayer::first ? layer : layer + 1) % every != 0;
  };
  if (config.is_gguf()) {
    const int window = config.integer(kWindowKey, kGgufWindow).value_or(0);
    // A list says which layers slide, and a single number is the period, with 0 for none.
    constexpr std::string_view kPattern = "attention.sliding_window_pattern";
    const bool is_list = config.gguf().is_list(kPattern);
    const std::vector<int> pattern =
        config.gguf().per_layer(kPattern, {0, bounds::kLayers.most}, c.layers, period);
    for (int i = 0; i < c.layers; ++i) {
      const bool has_window = is_list || pattern[i] == 0 ? pattern[i] != 0 : slides(i, pattern[i]);
      c.windows[i] = has_window ? window : 0;
    }
  } else {
    period = integer_in(config.json("sliding_window_pattern"), bounds::kLayers).value_or(period);
    const int window = read_window(config, c, json_default);
    c.windows = listed_windows(config, window, period, c.layers);
    if (config.json(kLayerTypes.json).items().empty()) {
      for (int i = 0; i < c.layers; ++i) c.windows[i] = slides(i, period) ? window : 0;
    }
  }
  c.attention.drops_old_keys = std::ranges::min(c.windows) == 0;
}

std::vector<bool> layers_of_kind(Config& config, std::string_view other, int period, int layers,
                                 std::string_view like_full) {
  const JsonValue listed = config.json(kLayerTypes.json);
  const std::vector<JsonValue> kinds = listed.items();
  if (listed.is_set() && std::ssize(kinds) != layers) {
    listed.expect(fmt::format("one name for each of {} layers", layers));
  }
  std::vector<bool> found(layers);
  for (int i = 0; i < layers; ++i) {
    found[i] = kinds.empty() ? (i + 1) % period != 0 : layer_kind(kinds[i]) == other;
    if (!kinds.empty() && !found[i] && layer_kind(kinds[i]) != "full_attention" &&
        layer_kind(kinds[i]) != like_full) {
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
