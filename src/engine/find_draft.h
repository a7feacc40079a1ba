#pragma once

#include "engine/engine.h"

namespace tandem {

// Makes the draft's path a local one, downloading it if need be. Then it opens the head that the
// options call for: the one at that path, in the model's own files, or beside its GGUF file.
void find_draft(const Checkpoint& checkpoint, const std::string& name, DraftOptions& options);

}  // namespace tandem
