#include "serving/endpoints.h"

#include "api/openai.h"
#include "serving/prompt_keys.h"

namespace tandem::serving {
namespace {

template <auto kRead>
ModelTask::Reading generation(std::string_view body, const api::ServedModel& model,
                              std::string_view request_id, std::string_view tenant) {
  api::Call call = kRead(body, model, request_id, tenant);
  // The keys of several prompts would belong to none of them.
  if (call.requests.back().sampling.choice + 1 == std::ssize(call.requests)) {
    call.requests.front().prompt_keys = prompt_keys(RequestSummary::of(body));
  }
  return call;
}

template <auto kRead>
ModelTask::Reading answer(std::string_view body, const api::ServedModel& model,
                          std::string_view /*request_id*/, std::string_view /*tenant*/) {
  return kRead(body, model);
}

constexpr Endpoint kEndpoints[] = {
    {"/v1/chat/completions", true, generation<api::openai::chat_completion>},
    {"/v1/completions", true, generation<api::openai::completion>},
    {"/tokenize", false, answer<api::openai::tokenize>},
    {"/detokenize", false, answer<api::openai::detokenize>}};

}  // namespace

std::span<const Endpoint> endpoints() { return kEndpoints; }

}  // namespace tandem::serving
