#include "runtime/exec/model.h"

#include "base/error.h"

namespace tandem {

void Model::require(Capability capability) const {
  if (supports(capability)) return;
  fail("this {} cannot give {}. Use a model that does.", kind(), capability_name(capability));
}

}  // namespace tandem
