#pragma once

#include "api/images/request.h"
#include "frontend/backend.h"
#include "frontend/model_task.h"

namespace tandem::frontend {

// Reads a request for pictures on another thread, has them drawn, and delivers the reply.
void start_image_task(Caller& caller, ModelTask::Threads& threads, BodyPtr body,
                      const BackendPtr& backend);

}  // namespace tandem::frontend
