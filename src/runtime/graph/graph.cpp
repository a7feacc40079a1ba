#include "runtime/graph/graph.h"

namespace tandem {

std::string_view capability_name(Capability capability) {
  return capability == Capability::logits ? "logits" : "hidden_states";
}

}  // namespace tandem
