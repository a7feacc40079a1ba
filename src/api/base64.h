#pragma once

#include <string>
#include <string_view>

namespace tandem::api {

std::string base64(std::string_view bytes);

}  // namespace tandem::api
