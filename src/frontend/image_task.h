#pragma once

#include "api/images/request.h"
#include "frontend/caller.h"
#include "frontend/model_task.h"

namespace tandem::frontend {

// Reads a request for pictures on another thread, has `worker` draw them, and delivers the reply.
void start_image_task(Caller& caller, ModelTask::Threads& threads, BodyPtr body,
                      std::shared_ptr<const api::ServedModel> model,
                      diffusion::ImageWorker& worker);

}  // namespace tandem::frontend
