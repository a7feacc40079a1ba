#pragma once

#include <string_view>
#include <vector>

// These functions read multipart/form-data.
namespace tandem::http {

inline constexpr size_t kMostFormParts = 64;

struct FormPart {
  std::string_view name;
  std::string_view content;
};

bool is_form(std::string_view content_type);

// The parts lie within `body`. A malformed one is a RequestError.
std::vector<FormPart> parse_form(std::string_view content_type, std::string_view body);

}  // namespace tandem::http
