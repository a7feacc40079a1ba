#pragma once

#include <cstdint>

namespace tandem {

using TokenId = int32_t;

}  // namespace tandem
