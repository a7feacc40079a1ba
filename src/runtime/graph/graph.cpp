#include "runtime/graph/graph.h"

namespace tandem {

std::string_view capability_name(Capability capability) {
  constexpr std::array<std::string_view, kCapabilities> kNames{"logits", "hidden_states",
                                                               "pooled_vectors"};
  return kNames[static_cast<size_t>(capability)];
}

std::string_view op_name(tandem_op_kind kind) {
  constexpr std::array kNames{"embed",    "select_rows", "add",         "multiply",   "activate",
                              "quantize", "norm",        "linear",      "rope_table", "rope",
                              "kv_write", "attention",   "concatenate", "convolve",   "group_norm",
                              "scale",    "slice",       "route",       "experts",    "delta_rule"};
  return kNames.at(kind - TANDEM_OP_EMBED);
}

}  // namespace tandem
