#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

// Helpers for calling the C libraries of image formats.
namespace tandem {

inline const uint8_t* data_of(std::string_view file) {
  return reinterpret_cast<const uint8_t*>(file.data());
}

// Returns a guard that frees a library's resource with the library's own function.
template <class Resource, class Release>
auto owning(Resource* resource, Release release) {
  return std::unique_ptr<Resource, Release>(resource, release);
}

}  // namespace tandem
