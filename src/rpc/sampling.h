#pragma once

#include "engine/sampling/sampling.h"
#include "rpc/scheduler.h"

namespace tandem::rpc {

// These carry the rows of kSamplingSettings in the fields of scheduler.proto that have their names.

// Writes the settings as every worker takes them. With `exactly`, it also writes them unrounded.
void write_sampling(const Sampling& sampling, bool exactly, wire::GenerateRequest& request);
// Reads the settings, which are all stated, and the seed.
SamplingRequest read_sampling(const wire::GenerateRequest& request);

void write_model_defaults(const GenerationDefaults& defaults, wire::TextRules& rules);
GenerationDefaults read_model_defaults(const wire::TextRules& rules);

}  // namespace tandem::rpc
