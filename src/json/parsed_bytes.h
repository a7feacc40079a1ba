#pragma once

#include <atomic>
#include <cstdint>

namespace tandem {

// The bytes of requests' and replies' JSON that this process has parsed. Parsing is most of what a
// protocol costs, so tests hold each one to a budget.
inline std::atomic<uint64_t> parsed_json_bytes = 0;

}  // namespace tandem
