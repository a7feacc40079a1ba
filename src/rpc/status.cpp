#include "rpc/status.h"

#include <algorithm>

namespace tandem::rpc {
namespace {

struct Twins {
  int status;
  Code code;
};

constexpr Twins kTwins[] = {{200, Code::ok},
                            {400, Code::invalid_argument},
                            {401, Code::unauthenticated},
                            {403, Code::permission_denied},
                            {404, Code::unimplemented},
                            {409, Code::failed_precondition},
                            {429, Code::resource_exhausted},
                            {503, Code::unavailable},
                            {504, Code::deadline_exceeded},
                            {408, Code::deadline_exceeded}};

}  // namespace

std::string_view Status::trailer(std::string_view name) const {
  for (const auto& [key, value] : trailers) {
    if (key == name) return value;
  }
  return {};
}

Code code_for(int http_status) {
  const Twins* found = std::ranges::find(kTwins, http_status, &Twins::status);
  if (found != std::end(kTwins)) return found->code;
  return http_status < 500 ? Code::invalid_argument : Code::internal;
}

int http_status_for(Code code) {
  const Twins* found = std::ranges::find(kTwins, code, &Twins::code);
  return found != std::end(kTwins) ? found->status : 500;
}

}  // namespace tandem::rpc
