#include "models/layers/mlp.h"

namespace tandem {
namespace {

Value widen(const Scope& layer, const MlpConfig& mlp, Value h) {
  return layer.linear(h, mlp.names.up, mlp.size, mlp.bias, Role::mlp_values);
}

Value narrow(const Scope& layer, const MlpConfig& mlp, Value inner, int64_t width) {
  return layer.linear(inner, mlp.names.down, width, mlp.bias, Role::mlp_values);
}

}  // namespace

Value gated_mlp(const Scope& layer, const MlpConfig& mlp, Value h) {
  const Value gate =
      h.recorder->activate(layer.linear(h, mlp.names.gate, mlp.size, mlp.bias), mlp.activation);
  return narrow(layer, mlp, gate * widen(layer, mlp, h), h.width());
}

Value plain_mlp(const Scope& layer, const MlpConfig& mlp, Value h) {
  return narrow(layer, mlp, h.recorder->activate(widen(layer, mlp, h), mlp.activation), h.width());
}

}  // namespace tandem
