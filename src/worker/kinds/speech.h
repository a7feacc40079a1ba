#pragma once

#include "worker/kinds/model_kind.h"

namespace tandem::worker {

bool is_speech_model(ModelFiles& files);
OpenedModel open_speech_model(ModelFiles& files, const WorkerOptions& options,
                              api::ServedModel& model);

}  // namespace tandem::worker
