#pragma once

#include "frontend/handler.h"
#include "gateway/pool.h"

namespace tandem::gateway {

// Sends a POST to every healthy worker of our own, and answers with what each said.
void fan_out(frontend::Handler& handler, const Pool& pool, const frontend::BodyPtr& body,
             Clock::duration patience);

}  // namespace tandem::gateway
