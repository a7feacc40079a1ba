#pragma once

#include <span>

#include "base/token.h"

namespace tandem {

// The first token with the largest logit. Logits that are not finite are an Error.
TokenId likeliest(std::span<const float> logits);

// ln of the sum of exp(logit), so that a token's log-probability is its logit minus this.
double log_normalizer(std::span<const float> logits);

}  // namespace tandem
