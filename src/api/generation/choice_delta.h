#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "engine/generator.h"
#include "text/message_delta.h"

namespace tandem::api {

struct PlacedToken {
  GeneratedToken token;
  size_t offset = 0;  // Characters of the answer's text before the one that it starts in.
};

// A stretch of one answer. Its text may lag behind its tokens, while a character or a stop string
// is in doubt.
struct ChoiceDelta : MessageDelta {
  bool opens = false;  // It starts the answer.
  // An opening piece may repeat the prompt, whose first token has no log-probability.
  std::vector<PlacedToken> echoed;
  std::vector<PlacedToken> tokens;
  std::optional<FinishReason> finish;
  // With the finish: it ends in complete calls; the stop string that it met.
  bool has_called = false;
  std::string stop_string;
};

}  // namespace tandem::api
