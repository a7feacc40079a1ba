#include "fleet/sizing.h"

#include <algorithm>

#include "base/byte_size.h"
#include "formats/hub/resolve.h"
#include "formats/pipeline_files.h"
#include "models/load_model.h"

namespace tandem::fleet {
namespace {

constexpr uint64_t kLeastUsualKv = 512 << 20;
constexpr int kLongestUsualContext = 32'768;
constexpr uint64_t kUsualStates = 16;          // Of running requests, and snapshots.
constexpr uint64_t kProgramBytes = 128 << 20;  // With the tokenizer and the activations.

uint64_t usual_kv_bytes(const ModelConfig& config, const EngineOptions& engine) {
  const int64_t tokens =
      engine.max_model_len.value_or(std::min(config.context_length, kLongestUsualContext));
  const uint64_t value_bytes = engine.model.kv == TANDEM_F32 ? 4 : 2;
  const DeltaShape& delta = config.delta;
  uint64_t bytes = 0;
  for (const LayerShape& layer : config.shapes) {
    if (layer.recurrent) {
      bytes += kUsualStates * sizeof(float) * delta.value_heads * delta.key_dim * delta.value_dim;
    } else if (!layer.shares_kv) {
      bytes += (tokens + kPagePositions) * value_bytes * 2 * layer.kv_heads * layer.head_dim;
    }
  }
  return std::max(kLeastUsualKv, bytes);
}

void size_image_model(ModelSpec& model, const diffusion::ImageModel& images, const Plan& plan) {
  for (const PlannedWorker& worker : plan.workers) {
    if (worker.kind.model == model.name &&
        (worker.kind.mode != Mode::http || worker.kind.role != Role::regular)) {
      fail("it is an image model. Serve it with the back end \"http\", and no prefill or decode.");
    }
  }
  static_cast<void>(images.prepare({}));  // Defaults that every request would fail on.
  if (model.each.memory == 0)
    model.each.memory = kProgramBytes + diffusion::estimate_memory(images);
}

}  // namespace

void size_model(ModelSpec& model, const server::WorkerOptions& options, const Plan& plan,
                uint64_t machine_memory) {
  const std::filesystem::path path = resolve_model(model.source, tandem::Need::weights);
  const bool draws = pipeline::is_at(path);
  server::check_flags(options, draws);
  if (draws) {
    size_image_model(model, *diffusion::ImageModel::open(path, options.images), plan);
    return;
  }
  const EngineOptions& engine = options.engine;
  const auto checkpoint = Checkpoint::open(path);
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
