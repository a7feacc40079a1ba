#pragma once

#include <span>
#include <vector>

#include "base/token.h"

namespace tandem {

// Returns the first token with the largest logit. Logits that are not finite are an Error.
TokenId likeliest(std::span<const float> logits);

// Returns the `count` tokens with the largest logits, best first. `count` should be small. Ties go
// to the lower id.
std::vector<TokenId> likeliest(std::span<const float> logits, int count);

// Returns ln(sum(exp(logit))). A token's log-probability is its logit minus this.
double log_normalizer(std::span<const float> logits);

}  // namespace tandem
