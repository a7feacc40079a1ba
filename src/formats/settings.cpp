#include "formats/settings.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "formats/architectures.h"

namespace tandem {
namespace {

void check_heads(const std::string& file, const ModelConfig& config, const LayerShape& layer) {
  if (config.heads % layer.kv_heads != 0) {
    fail("{}: {} attention heads cannot share {} key-value heads evenly. Correct the counts.", file,
         config.heads, layer.kv_heads);
  }
  if (!bounds::kHeadDim.hold(layer.head_dim)) {
    fail("{}: heads of {} values (head_dim) are not supported. The size should be {}.", file,
         layer.head_dim, bounds::kHeadDim.text());
  }
  if (find_architecture(config.architecture)->rotary) {
    const int turning = config.rotary_dim > 0 ? config.rotary_dim : layer.head_dim;
    if (turning % 2 != 0 || turning > layer.head_dim) {
      fail("{}: head_dim is {} and {} of it turns, but rotary positions need an even part.", file,
           layer.head_dim, turning);
    }
  } else if (config.heads * layer.head_dim != config.hidden_size) {
    fail("{}: {} heads of {} values do not make the hidden size of {}. Correct the counts.", file,
         config.heads, layer.head_dim, config.hidden_size);
  }
}

// Layers of one kind share a RoPE table, and perhaps keys.
void check_shared_kv(const std::string& file, const ModelConfig& config) {
  std::optional<LayerShape> first[2];
  for (size_t i = 0; i < config.shapes.size(); ++i) {
    const LayerShape& layer = config.shapes[i];
    std::optional<LayerShape>& kind = first[config.windows[i] > 0 ? 1 : 0];
    if (!kind && !layer.shares_kv) kind = layer;
    if (!kind || kind->head_dim != layer.head_dim || kind->kv_heads != layer.kv_heads) {
      fail("{}: no layer before layer {} has keys of its kind and size. Correct the counts.", file,
           i);
    }
  }
}

void check_encoder(const std::string& file, const ModelConfig& config) {
  const Architecture& architecture = *find_architecture(config.architecture);
  if (architecture.family == Family::bert) return;
  if (architecture.family != Family::plain || !architecture.rotary ||
      std::ranges::max(config.windows) > 0) {
    fail(
        "{}: this {} model cannot give embeddings. Use one that is built on BERT, or on Llama or "
        "Qwen3 without a sliding window.",
        file, config.architecture);
  }
}

}  // namespace

std::string Bounds::text() const { return fmt::format("between {} and {}", least, most); }

bool names_weight_rotation(std::string_view key) {
  std::string lower(key);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  constexpr std::array kWords{"hadamard", "fwht", "quarot", "spinquant", "rotation", "rotated"};
  return std::ranges::any_of(
      kWords, [&](const char* word) { return lower.find(word) != std::string::npos; });
}

void finish(ModelSettings& settings) {
  const ModelConfig& config = settings.config;
  const std::string& file = settings.file_name;
  check_heads(file, config, {config.ffn_size, config.kv_heads, config.head_dim});
  for (const LayerShape& layer : config.shapes) check_heads(file, config, layer);
  check_shared_kv(file, config);
  if (config.encoder) check_encoder(file, config);
  if (config.experts.used > config.experts.count) {
    fail("{}: a token cannot use {} of {} experts. Correct the counts.", file, config.experts.used,
         config.experts.count);
  }
  if (config.delta.key_heads > 0 && config.delta.value_heads % config.delta.key_heads != 0) {
    fail("{}: {} recurrent heads cannot share {} key heads evenly. Correct the counts.", file,
         config.delta.value_heads, config.delta.key_heads);
  }

  std::vector<TokenId>& ends = settings.generation.end_tokens;
  // A token outside the vocabulary is never generated.
  const auto is_outside = [&](TokenId id) { return id < 0 || id >= config.vocab_size; };
  std::erase_if(ends, is_outside);
  std::erase_if(settings.generation.suppressed_tokens, is_outside);
  std::ranges::sort(ends);
  ends.erase(std::ranges::unique(ends).begin(), ends.end());
}

uint64_t parameter_count(const ModelSettings& settings) {
  const ModelConfig& config = settings.config;
  const auto count = [&](const std::vector<Module>& modules, const LayerShape& layer) {
    uint64_t values = 0;
    for (const Module& part : modules) {
      if (!holds(part.when, config, layer)) continue;
      values += width_of(part.rows, config, layer) * width_of(part.columns, config, layer);
    }
    const ExpertsShape& experts = config.experts;
    if (layer.sparse) values += int64_t{3} * experts.count * experts.ffn_size * config.hidden_size;
    return values;
  };
  const Architecture& architecture = *find_architecture(config.architecture);
  uint64_t total = count(architecture.outer, {});
  if (settings.tied == false) total += int64_t{config.vocab_size} * config.hidden_size;
  for (const LayerShape& layer : config.shapes) total += count(architecture.layer, layer);
  return total;
}

}  // namespace tandem
