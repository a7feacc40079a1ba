#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "api/field.h"
#include "api/generation/generation_spec.h"
#include "api/generation/options.h"
#include "api/openai/resumption.h"
#include "api/served_model.h"

// These functions read the fields that several routes share.
namespace tandem::api::openai {

// The delivery says how the answers are sent.
struct Delivery {
  std::string model_name;
  bool stream = false;
  bool final_usage = false;       // A stream ends with a chunk of usage.
  bool continuous_usage = false;  // Each of its chunks has the usage so far.
  bool token_ids = false;
  bool reports_progress = false;
  std::optional<Resumption> resumption;

  [[nodiscard]] std::vector<GenerationRequest> requests(GenerationSpec& spec,
                                                        const ServedModel& model) {
    spec.reports_progress = reports_progress;
    return resumption ? resumption->requests(spec, model) : spec.requests(model);
  }
};

// Returns the model's name as the request has it, or else the model's first name.
std::string read_model_name(Fields& body, const ServedModel& model);

Delivery read_delivery(Fields& body, const ServedModel& model);
SamplingRequest read_sampling(Fields& body);

// Tells whether the request only wants its prompt cached, with no answer.
bool asks_to_prewarm(Fields& body);

// Reads all of the options but the limit on tokens. `stop` is the field with the stop strings.
GenerationOptions read_generation_options(Fields& body, const Field& stop);
// Sets the limit on tokens if `field` is set.
void read_max_tokens(const Field& field, int64_t lowest, GenerationOptions& options);
// Reads all of the options, as chat completions and completions spell them.
GenerationOptions read_completion_options(Fields& body, int64_t lowest_max_tokens);

}  // namespace tandem::api::openai
