#pragma once

#include <array>
#include <string_view>

#include "models/parts.h"

namespace tandem {

// Each records its forward pass, and returns the final hidden states of the output rows.
Value record_llama(Recorder& g, Parts& w);
Value record_gpt2(Recorder& g, Parts& w);

struct ForwardPass {
  std::string_view name;
  Value (*record)(Recorder&, Parts&);
};

inline constexpr std::array kArchitectures{
    ForwardPass{"llama", record_llama},
    ForwardPass{"qwen2", record_llama},
    ForwardPass{"qwen3", record_llama},
    ForwardPass{"gpt2", record_gpt2},
};

}  // namespace tandem
