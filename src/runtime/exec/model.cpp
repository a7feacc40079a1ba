#include "runtime/exec/model.h"

#include "base/error.h"

namespace tandem {

void ModelInfo::check_tokens(std::span<const TokenId> tokens, std::string_view where) const {
  for (const TokenId token : tokens) {
    if (token >= 0 && token < vocab_size) continue;
    fail<RequestError>(
        "{}token {} is outside the model's vocabulary of {}. Use the model's own tokenizer.", where,
        token, vocab_size);
  }
}

void Model::require(Capability capability) const {
  if (supports(capability)) return;
  fail("this {} cannot give {}. Use a model that does.", kind(), capability_name(capability));
}

}  // namespace tandem
