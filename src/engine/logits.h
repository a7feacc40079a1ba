#pragma once

#include <span>
#include <vector>

#include "base/token.h"

namespace tandem {

// The first token with the largest logit. Logits that are not finite are an Error.
TokenId likeliest(std::span<const float> logits);

// The `count` tokens with the largest logits, best first, for a small count. Ties go to the lower
// id.
std::vector<TokenId> likeliest(std::span<const float> logits, int count);

// ln of the sum of exp(logit), so that a token's log-probability is its logit minus this.
double log_normalizer(std::span<const float> logits);

}  // namespace tandem
