#include "engine/planned_model.h"

#include "base/log.h"
#include "engine/scheduler/step_plan.h"
#include "models/estimates.h"
#include "runtime/exec/replay_model.h"
#include "runtime/split/numa_timing.h"

namespace tandem {

std::unique_ptr<Model> load_planned_model(const Checkpoint& checkpoint, const ModelOptions& options,
                                          const Device& device, bool eager, bool offers_states) {
  std::unique_ptr<Model> model = load_model(checkpoint, options, device);
  if (eager) {
    // A GPU's pack may lack an op. A trial plan reports that now, and not to the first request.
    if (!device.packs.front()->on_cpu())
      const Plan trial(device, model->graph(), Capability::logits, 1);
    return model;
  }
  auto replaying = std::make_unique<ReplayModel>(std::move(model), device);
  replaying->capture(Capability::logits, kStepRows);
  if (offers_states) replaying->capture(Capability::hidden_states, kStepRows);
  return replaying;
}

Sharding choose_numa_shards(const Checkpoint& checkpoint, const ModelOptions& options,
                            const Device& device, std::optional<bool> wanted) {
  constexpr int kMatmulsInALayer = 4;
  const Pack& pack = *device.packs.front();
  if (device.pool->nodes() == nullptr || !pack.on_cpu()) {
    if (wanted == true)
      log::info("the threads lie in one NUMA node, so --numa on changes nothing.");
    return {};
  }
  if (!wanted) {
    const auto [split, whole] =
        time_numa(device, estimate_work(checkpoint, options, pack, 0).token_bytes,
                  kMatmulsInALayer * checkpoint.info().layers);
    wanted = split < whole;
    log::info(
        "a trial took {:.2f} ms with weights split over the NUMA nodes and {:.2f} ms without, so "
        "--numa is {}.",
        1e3 * split, 1e3 * whole, *wanted ? "on" : "off");
  }
  return *wanted ? Sharding{device.pool->node_threads(), std::nullopt} : Sharding{};
}

}  // namespace tandem
