#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "engine/generator.h"

namespace tandem::api {

struct PlacedToken {
  GeneratedToken token;
  size_t offset = 0;  // Characters of the answer's text before the one that it starts in.
};

// A stretch of one answer. Its text may lag behind its tokens, while a character or a stop string
// is in doubt.
struct Piece {
  bool opens = false;  // It starts the answer.
  std::string text;
  // An opening piece may repeat the prompt, whose first token has no log-probability.
  std::vector<PlacedToken> echoed;
  std::vector<PlacedToken> tokens;
  std::optional<FinishReason> finish;
};

}  // namespace tandem::api
