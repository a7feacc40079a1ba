#pragma once

#include <memory>

#include "api/generation/call.h"
#include "api/generation/generation_spec.h"
#include "rpc/scheduler.h"

namespace tandem::worker {

// Writes Generate's responses, as frames. `spec` has one prompt, and `tokenizer` must outlive it.
std::unique_ptr<api::Reply> make_generate_reply(const rpc::wire::GenerateRequest& request,
                                                api::GenerationSpec spec,
                                                const Tokenizer& tokenizer);

}  // namespace tandem::worker
