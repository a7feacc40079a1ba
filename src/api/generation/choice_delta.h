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
  size_t offset = 0;  // The token starts in the character at this index of the answer's text.
};

// A piece of one answer. Its text may lag behind its tokens, while a character is incomplete or a
// stop string may be starting.
struct ChoiceDelta : MessageDelta {
  bool opens = false;  // This delta starts the answer.
  // An opening delta may echo the prompt, whose first token has no log-probability.
  std::vector<PlacedToken> echoed;
  std::vector<PlacedToken> tokens;
  std::optional<FinishReason> finish;
  // The last delta says whether the answer ends in complete tool calls, and which stop string it
  // met.
  bool has_called = false;
  std::string stop_string;
};

}  // namespace tandem::api
