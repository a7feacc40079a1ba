#pragma once

#include "api/images/request.h"
#include "serving/backend.h"
#include "serving/model_task.h"

namespace tandem::serving {

// Reads a request for pictures on another thread, has them drawn, and delivers the reply.
void start_image_task(Caller& caller, ModelTask::Threads& threads, BodyPtr body,
                      const BackendPtr& backend);

}  // namespace tandem::serving
