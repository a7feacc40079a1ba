#pragma once

#include "engine/engine.h"
#include "worker/kinds/model_kind.h"

namespace tandem::worker {

OpenedModel open_text_model(ModelFiles& files, const WorkerOptions& options,
                            api::ServedModel& model);

// Estimates the KV cache of one sequence with this many recurrent `states`, at --max-model-len or
// else at a usual context length.
uint64_t estimate_kv_bytes(const ModelConfig& config, const EngineOptions& engine, int states);

}  // namespace tandem::worker
