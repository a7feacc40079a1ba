#pragma once

#include <array>
#include <string_view>

#include "models/parts.h"

namespace tandem {

// Each records its forward pass, and returns the final hidden states of the output rows.
Value record_llama(Recorder& g, Parts& w);
Value record_qwen35(Recorder& g, Parts& w);
Value record_gemma(Recorder& g, Parts& w);
Value record_gpt2(Recorder& g, Parts& w);
Value record_bert(Recorder& g, Parts& w);

// A cross-encoder's head.
Value record_score(Recorder& g, Parts& w, Value first_state);

// Llama's attention, from a layer's normalised input up to its output matrix.
Value record_attention(Recorder& g, Parts& w, int layer, Value h);

struct ForwardPass {
  std::string_view name;
  Value (*record)(Recorder&, Parts&);
};

inline constexpr std::array kArchitectures{
    ForwardPass{"llama", record_llama},      ForwardPass{"qwen2", record_llama},
    ForwardPass{"qwen3", record_llama},      ForwardPass{"qwen3moe", record_llama},
    ForwardPass{"gpt-oss", record_llama},    ForwardPass{"qwen35", record_qwen35},
    ForwardPass{"qwen35moe", record_qwen35}, ForwardPass{"gemma3", record_gemma},
    ForwardPass{"gemma4", record_gemma},     ForwardPass{"gpt2", record_gpt2},
    ForwardPass{"bert", record_bert},        ForwardPass{"nomic-bert", record_bert},
};

}  // namespace tandem
