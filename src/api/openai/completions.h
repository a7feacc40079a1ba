#pragma once

#include <string>
#include <string_view>

#include "api/generation/call.h"
#include "api/served_model.h"

namespace tandem::api::openai {

// These read OpenAI's requests, with vLLM's extensions. They do no I/O, and any thread may call
// them. A large body may take a second or more. A fault in it is a RequestError.

// `request_id` becomes part of the response's id. Only requests with the same `tenant` share a
// compiled grammar. The model must outlive the call.
Call chat_completion(std::string_view body, const ServedModel& model, std::string_view request_id,
                     std::string_view tenant = "");
Call completion(std::string_view body, const ServedModel& model, std::string_view request_id,
                std::string_view tenant = "");

// These two return the response's JSON.
std::string tokenize(std::string_view body, const ServedModel& model, std::string_view tenant = "");
std::string detokenize(std::string_view body, const ServedModel& model);

}  // namespace tandem::api::openai
