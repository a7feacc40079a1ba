#pragma once

#include "api/served_model.h"
#include "engine/generator.h"

// Lines for `serve --record`, in forms that `draft collect` reads. Each does nothing unless the
// model records, and leaves out a request that resumes another, or that the engine will refuse.
namespace tandem::api {

// `variables` is the dict that the chat template read.
void record_chat(const ServedModel& model, const GenerationRequest& request,
                 const jinja::Value& variables);

// A text that was continued as it is, or without one, the request's token ids.
void record_prompt(const ServedModel& model, const GenerationRequest& request,
                   std::optional<std::string_view> text = std::nullopt);

}  // namespace tandem::api
