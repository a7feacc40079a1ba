#pragma once

#include "serving/backend.h"
#include "serving/model_task.h"

namespace tandem::serving {

// Serves a request for embeddings or a ranking, whichever the backend's model gives.
void start_encoding_task(Caller& caller, ModelTask::Threads& threads, BodyPtr body,
                         const BackendPtr& backend);

}  // namespace tandem::serving
