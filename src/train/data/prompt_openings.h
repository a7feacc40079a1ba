#pragma once

#include <string>

#include "train/random.h"

namespace tandem::train {

// The start of a user's message, and what goes with it. The last two may be empty.
struct Opening {
  std::string words;
  std::string system;
  std::string tools;  // A JSON list.
};

Opening draw_opening(Random& random, bool may_have_tools);

}  // namespace tandem::train
