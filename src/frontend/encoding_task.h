#pragma once

#include "frontend/backend.h"
#include "frontend/model_task.h"

namespace tandem::frontend {

// Serves a request for embeddings or a ranking, whichever the backend's model gives.
void start_encoding_task(Caller& caller, ModelTask::Threads& threads, BodyPtr body,
                         const BackendPtr& backend);

}  // namespace tandem::frontend
