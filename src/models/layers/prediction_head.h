#pragma once

#include "models/layers/transformer.h"

namespace tandem {

// Records one whole layer, with the settings of the model's last one.
using HeadLayer = std::function<Value(const Scope& layer, Value x)>;

// Says that this model's files may have a head for multi-token prediction. If the builder asks for
// that head, this records it and returns true, and the model must then record nothing else.
//
// The head's row at position t joins token t with the final state at t - 1, and predicts token
// t + 1. Its one input is that state, and its tap stands in for the next one.
bool record_head_instead(ModelBuilder& m, const TransformerConfig& c, const HeadLayer& record);

}  // namespace tandem
