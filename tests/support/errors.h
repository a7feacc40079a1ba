#pragma once

#include <string>

#include "base/error.h"

namespace tandem::testing {

// Returns the message of the `Kind` that `action` throws, or "no error".
template <class Kind = Error, class Action>
std::string error_of(const Action& action) {
  try {
    static_cast<void>(action());
  } catch (const Kind& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace tandem::testing
