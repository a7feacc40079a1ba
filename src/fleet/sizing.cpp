#include "fleet/sizing.h"

#include <algorithm>

#include "api/images/routes.h"
#include "base/byte_size.h"
#include "engine/expert_plan.h"
#include "engine/memory_plan.h"
#include "hub/resolve.h"
#include "models/image/pipeline_files.h"
#include "models/load_model.h"
#include "worker/kinds/encoder.h"

namespace tandem::fleet {
namespace {

constexpr uint64_t kLeastUsualKv = 512 << 20;
constexpr int kUsualStates = 16;  // This counts running requests' recurrent states, and snapshots.
constexpr uint64_t kProgramBytes = 128 << 20;  // This includes the tokenizer and the activations.

void require_plain_workers(const ModelSpec& model, std::string_view what, const Plan& plan) {
  if (model.tp > 1) fail("it is {}, and only a language model can be split. Leave out 'tp'.", what);
  for (const PlannedWorker& worker : plan.workers) {
    if (worker.kind.runs(model) &&
        (worker.kind.mode != Mode::http || worker.kind.role != Role::regular)) {
      fail("it is {}. Serve it with the back end \"http\", and no prefill or decode.", what);
    }
  }
}

void size_image_model(ModelSpec& model, const diffusion::ImageModel& images, const Plan& plan) {
  require_plain_workers(model, "an image model", plan);
  // This throws if the defaults would make every request fail.
  static_cast<void>(images.prepare({}));
  if (model.each.memory == 0)
    model.each.memory = kProgramBytes + diffusion::estimate_memory(images);
}

}  // namespace

void size_model(ModelSpec& model, const worker::WorkerOptions& options, const Plan& plan,
                uint64_t machine_memory) {
  const std::filesystem::path path = resolve_model(model.source, tandem::Need::weights);
  worker::ModelFiles files(path);
  if (worker::find_kind(files, options).type == &api::images::kImageModel) {
    size_image_model(model, *diffusion::ImageModel::open(path, options.images), plan);
    return;
  }
  const EngineOptions& engine = options.engine;
  const Checkpoint& checkpoint = files.checkpoint();
  if (checkpoint.encoder()) {
    require_plain_workers(model, "an encoder", plan);
    const uint64_t needed = retrieval::estimate_memory(checkpoint, worker::encoder_options(engine));
    if (model.each.memory == 0) model.each.memory = kProgramBytes + needed;
    return;
  }
  const Pack& pack = *portable_pack();
  if (checkpoint.speech()) {
    require_plain_workers(model, "a speech model", plan);
    if (model.each.memory == 0)
      model.each.memory = kProgramBytes + speech::estimate_memory(checkpoint, {engine.model}, pack);
    return;
  }
  uint64_t fixed =
      kProgramBytes + estimate_weight_bytes(checkpoint, engine.model.weights, pack, model.tp);
  uint64_t& memory = model.each.memory;
  if (model.runs_on_gpu()) {  // Its worker sizes the KV cache itself, from its own GPU.
    if (memory == 0) memory = fixed;
    return;
  }
  const std::optional<uint64_t> budget = options.memory_budget;
  EngineOptions seeing = engine;
  seeing.sight = vision::find_sight(checkpoint, path, nullptr, options.sight, pack);
  // A worker reads only text if it has no room for its tower.
  const uint64_t with_tower = fixed + estimate_sight_bytes(seeing, pack);
  const uint64_t room =
      std::min({memory > 0 ? memory : UINT64_MAX, machine_memory / 10 * 9 / model.tp,
                kProgramBytes + budget.value_or(machine_memory)});
  if (with_tower + engine.kv_memory.value_or(estimate_kv_bytes(checkpoint, engine, pack, 0)) <=
      room)
    fixed = with_tower;
  if (memory == 0) {
    // This is not divided by `tp`, since a model with few KV heads cannot divide its cache evenly.
    const uint64_t usual_kv = estimate_kv_bytes(checkpoint, engine, pack, kUsualStates);
    memory = fixed + engine.kv_memory.value_or(std::max(kLeastUsualKv, usual_kv));
    if (budget) memory = std::min(memory, kProgramBytes + *budget);
  }
  // A budget that holds all the weights would leave the program out, so it must then be smaller.
  uint64_t streaming = std::min(memory, budget.value_or(memory));
  if (memory < fixed + engine.kv_memory.value_or(1))
    streaming = std::min(streaming, fixed - kProgramBytes);
  if (model.tp == 1 && plan_experts(checkpoint, engine, pack, streaming)) {
    put_setting(model.settings, "--memory-budget", std::to_string(streaming));
    return;
  }
  if (memory < fixed + engine.kv_memory.value_or(1)) {
    fail(
        "it has {} of memory, but needs {} for the weights and the program, and more "
        "for keys and values. Raise its 'memory'.",
        format_bytes(memory), format_bytes(fixed));
  }
  // A worker uses at most nine tenths of the machine, and reports it if that is too little.
  const uint64_t usable = std::min(
      {memory, machine_memory / 10 * 9 / model.tp, kProgramBytes + budget.value_or(memory)});
  if (!engine.kv_memory && usable > fixed) {
    put_setting(model.settings, "--kv-memory", std::to_string(usable - fixed));
  }
}

}  // namespace tandem::fleet
