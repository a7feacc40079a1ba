#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tandem::rpc {

using Metadata = std::vector<std::pair<std::string, std::string>>;

// The codes have gRPC's numbers. Others may arrive too.
enum class Code : uint8_t {
  ok = 0,
  invalid_argument = 3,
  deadline_exceeded = 4,
  permission_denied = 7,
  resource_exhausted = 8,
  failed_precondition = 9,
  unimplemented = 12,
  internal = 13,
  unavailable = 14,
  unauthenticated = 16,
};

struct Status {
  Code code = Code::ok;
  std::string message;
  Metadata trailers;

  // The result is empty if it is absent.
  [[nodiscard]] std::string_view trailer(std::string_view name) const;
};

// These two return the nearest status that the other protocol has.
Code code_for(int http_status);
int http_status_for(Code code);

}  // namespace tandem::rpc
