#pragma once

#include <string_view>

#include "serving/request_context.h"

namespace tandem::gateway {

// Reads the token counts and the finish reason in a worker's reply, or in one event of its stream.
// What the text does not give stays as it is in `outcome`. Returns whether it gave counts.
bool read_outcome(std::string_view text, serving::Outcome& outcome);

}  // namespace tandem::gateway
