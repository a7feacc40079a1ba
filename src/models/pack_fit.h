#pragma once

#include <string>

#include "formats/model_config.h"
#include "runtime/packs/pack.h"

namespace tandem {

// Throws an Error if the pack is a GPU's and the model is no dense language model, which can be
// told before any weight is read. An image model has no `config`.
void require_pack_fits(const Pack& pack, const std::string& name, const ModelConfig* config);

}  // namespace tandem
