#pragma once

#include <memory>

#include "models/lora/adapter_files.h"
#include "runtime/exec/model.h"

namespace tandem {

// Fits an adapter to a model that was loaded to take adapters. Any thread may call it. A tensor
// that the model has no place for is an Error.
std::shared_ptr<const Adapter> load_adapter(const AdapterFiles& adapter, const Model& model,
                                            bool model_is_gguf);

}  // namespace tandem
