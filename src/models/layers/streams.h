#pragma once

#include "models/builder/model_builder.h"

// Hyper-connections: the residual is several streams side by side. A block reads a gated mean of
// them, and its result is added to each with a weight of its own.
namespace tandem {

struct StreamsConfig {
  int count = 0;
  int rank = 0;  // The width between the two matrices that make the gates.
  NormConfig norm;
};

// Returns `x` once for each stream.
Value in_each_stream(Value x, int count);

// Normalises each stream alone.
Value norm_streams(const Scope& scope, Value streams, Name name, const StreamsConfig& s);

// Returns the streams with the result of `block` added. `name` is what the weights' names start
// with.
Value pass_block(const Scope& layer, const StreamsConfig& s, Name name, Value streams,
                 const std::function<Value(Value)>& block);

// Returns the mean that a block would read.
Value join_streams(const Scope& scope, const StreamsConfig& s, Name name, Value streams);

}  // namespace tandem
