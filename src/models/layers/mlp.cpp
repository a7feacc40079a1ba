#include "models/layers/mlp.h"

namespace tandem {
namespace {

Value narrow(const Scope& layer, const MlpConfig& mlp, Value inner, int64_t width) {
  return layer.linear(inner, mlp.names.down, width, mlp.bias, Role::mlp_values);
}

}  // namespace

Value gated_mlp(const Scope& layer, const MlpConfig& mlp, Value h) {
  const Value gate =
      h.recorder->activate(layer.linear(h, mlp.names.gate, mlp.size, mlp.bias), mlp.activation);
  const Value up = layer.linear(h, mlp.names.up, mlp.size, mlp.bias, Role::mlp_values);
  return narrow(layer, mlp, gate * up, h.width());
}

Value plain_mlp(const Scope& layer, const MlpConfig& mlp, Value h) {
  const Value up = layer.linear(h, mlp.names.up, mlp.size, mlp.bias);
  return narrow(layer, mlp, h.recorder->activate(up, mlp.activation), h.width());
}

}  // namespace tandem
