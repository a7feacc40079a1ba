#include "fleet/sizing.h"

#include <algorithm>

#include "base/byte_size.h"
#include "formats/hub/resolve.h"
#include "models/load_model.h"

namespace tandem::fleet {
namespace {

constexpr uint64_t kLeastUsualKv = 512 << 20;
constexpr int kLongestUsualContext = 32'768;
constexpr uint64_t kProgramBytes = 128 << 20;  // With the tokenizer and the activations.

uint64_t usual_kv_bytes(const ModelConfig& config, const EngineOptions& engine) {
  const int64_t tokens =
      engine.max_model_len.value_or(std::min(config.context_length, kLongestUsualContext));
  const uint64_t value_bytes = engine.model.kv == TANDEM_F32 ? 4 : 2;
  const uint64_t token_bytes = value_bytes * 2 * config.layers * config.kv_heads * config.head_dim;
  return std::max(kLeastUsualKv, (tokens + kPagePositions) * token_bytes);
}

}  // namespace

void size_model(ModelSpec& model, const EngineOptions& engine, uint64_t machine_memory) {
  const auto checkpoint = Checkpoint::open(resolve_model(model.source, tandem::Need::weights));
  const uint64_t fixed = kProgramBytes + estimate_weight_bytes(*checkpoint, engine.model.weights);
  uint64_t& memory = model.each.memory;
  if (memory == 0) {
    memory = fixed + engine.kv_memory.value_or(usual_kv_bytes(checkpoint->config(), engine));
  }
  if (memory < fixed + engine.kv_memory.value_or(1)) {
    fail(
        "it has {} of memory, but needs {} for the weights and the program, and more "
        "for keys and values. Raise its 'memory'.",
        format_bytes(memory), format_bytes(fixed));
  }
  // A worker leaves a tenth of the machine alone, and says so if it has too little.
  const uint64_t usable = std::min(memory, machine_memory / 10 * 9);
  if (!engine.kv_memory && usable > fixed) {
    put_setting(model.settings, "--kv-memory", std::to_string(usable - fixed));
  }
}

}  // namespace tandem::fleet
