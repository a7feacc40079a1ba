#pragma once

#include <memory>

#include "api/call.h"
#include "api/job.h"
#include "rpc/scheduler.h"

namespace tandem::server {

// Writes Generate's responses, as frames. `job` has one prompt, and `tokenizer` must outlive it.
std::unique_ptr<api::Reply> make_generate_reply(const rpc::wire::GenerateRequest& request,
                                                api::Job job, const Tokenizer& tokenizer);

}  // namespace tandem::server
