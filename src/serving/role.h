#pragma once

#include <cstdint>
#include <string_view>

namespace tandem::serving {

// A role says which part of the work a worker does behind a gateway.
enum class Role : uint8_t { regular, prefill, decode };

constexpr std::string_view role_name(Role role) {
  if (role == Role::regular) return "regular";
  return role == Role::prefill ? "prefill" : "decode";
}

}  // namespace tandem::serving
