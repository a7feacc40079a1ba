#pragma once

#include "engine/engine.h"
#include "worker/kinds/model_kind.h"

namespace tandem::worker {

OpenedModel open_text_model(ModelFiles& files, const WorkerOptions& options,
                            api::ServedModel& model);

}  // namespace tandem::worker
