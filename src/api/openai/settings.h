#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "api/field.h"
#include "api/generation/generation_spec.h"
#include "api/openai/resumption.h"
#include "api/served_model.h"

// The fields that several routes share.
namespace tandem::api::openai {

// How the answers are sent.
struct Delivery {
  std::string model_name;
  bool stream = false;
  bool final_usage = false;       // A stream ends with a chunk of usage.
  bool continuous_usage = false;  // Each of its chunks has the usage so far.
  bool token_ids = false;
  std::optional<Resumption> resumption;

  [[nodiscard]] std::vector<GenerationRequest> requests(GenerationSpec& spec,
                                                        const ServedModel& model) {
    return resumption ? resumption->requests(spec, model) : spec.requests(model);
  }
};

// Throws UnknownModel unless the model goes by this name.
void check_model_name(std::string_view name, const ServedModel& model);

// The name that the request uses, or the model's first.
std::string read_model_name(Fields& body, const ServedModel& model);

Delivery read_delivery(Fields& body, const ServedModel& model);
SamplingRequest read_sampling(Fields& body);

// Whether the request only wants its prompt cached, with no answer.
bool asks_to_prewarm(Fields& body);

struct LengthRule {
  int64_t lowest = 1;
  std::optional<int64_t> built_in;  // For when neither the request nor the operator gives one.
};

// Everything of a job but its prompts, logprobs and echo.
GenerationSpec read_generation_spec(Fields& body, const ServedModel& model,
                                    const LengthRule& length);

}  // namespace tandem::api::openai
