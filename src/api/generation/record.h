#pragma once

#include "api/served_model.h"
#include "engine/generator.h"

// These functions write lines for `serve --record`, in forms that `draft collect` reads. They do
// nothing unless the model records, and skip a request that resumes another or that the engine will
// refuse.
namespace tandem::api {

// `variables` is the dict that the chat template read.
void record_chat(const ServedModel& model, const GenerationRequest& request,
                 const jinja::Value& variables);

// Records a text that was continued as it is. Without a text, it records the request's token ids.
void record_prompt(const ServedModel& model, const GenerationRequest& request,
                   std::optional<std::string_view> text = std::nullopt);

}  // namespace tandem::api
