#include "formats/settings.h"

#include <algorithm>

#include "base/error.h"
#include "formats/architectures.h"

namespace tandem {

std::string Bounds::text() const { return fmt::format("between {} and {}", least, most); }

void finish(ModelSettings& settings) {
  ModelConfig& config = settings.config;
  const std::string& file = settings.file_name;
  if (config.heads % config.kv_heads != 0) {
    fail("{}: {} attention heads cannot share {} key-value heads evenly. Correct the counts.", file,
         config.heads, config.kv_heads);
  }
  if (!bounds::kHeadDim.hold(config.head_dim)) {
    fail("{}: heads of {} values (head_dim) are not supported. The size should be {}.", file,
         config.head_dim, bounds::kHeadDim.text());
  }
  if (find_architecture(config.architecture)->rotary) {
    if (config.head_dim % 2 != 0) {
      fail("{}: head_dim is {}, but rotary positions need an even size.", file, config.head_dim);
    }
  } else if (config.heads * config.head_dim != config.hidden_size) {
    fail("{}: {} heads of {} values do not make the hidden size of {}. Correct the counts.", file,
         config.heads, config.head_dim, config.hidden_size);
  }

  std::vector<TokenId>& ends = settings.generation.end_tokens;
  // A token outside the vocabulary is never generated.
  std::erase_if(ends, [&](TokenId id) { return id < 0 || id >= config.vocab_size; });
  std::ranges::sort(ends);
  ends.erase(std::ranges::unique(ends).begin(), ends.end());
}

uint64_t parameter_count(const ModelSettings& settings) {
  const ModelConfig& config = settings.config;
  const auto count = [&](const std::vector<Module>& modules) {
    uint64_t values = 0;
    for (const Module& part : modules) {
      values += width_of(part.rows, config) * width_of(part.columns, config);
    }
    return values;
  };
  const Architecture& architecture = *find_architecture(config.architecture);
  const uint64_t output =
      settings.tied.value_or(true) ? 0 : int64_t{config.vocab_size} * config.hidden_size;
  return count(architecture.outer) + config.layers * count(architecture.layer) + output;
}

}  // namespace tandem
