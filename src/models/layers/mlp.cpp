#include "models/layers/mlp.h"

namespace tandem {
namespace {

Value widen(const Scope& layer, const MlpConfig& mlp, Value h, Name name) {
  return layer.linear(h, name, mlp.size, mlp.bias, Role::after_norm);
}

}  // namespace

Value gated_mlp(const Scope& layer, const MlpConfig& mlp, Value h) {
  const Value gate = h.recorder->activate(widen(layer, mlp, h, mlp.names.gate), mlp.activation);
  return layer.linear(gate * widen(layer, mlp, h, mlp.names.up), mlp.names.down, h.width(),
                      mlp.bias);
}

Value plain_mlp(const Scope& layer, const MlpConfig& mlp, Value h) {
  const Value up = h.recorder->activate(widen(layer, mlp, h, mlp.names.up), mlp.activation);
  return layer.linear(up, mlp.names.down, h.width(), mlp.bias);
}

}  // namespace tandem
