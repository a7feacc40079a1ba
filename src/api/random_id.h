#pragma once

#include <cstddef>
#include <string>

namespace tandem::api {

// Returns lower-case hexadecimal digits that nobody can guess.
std::string random_id(size_t digits);

}  // namespace tandem::api
