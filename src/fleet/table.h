#pragma once

#include <string>
#include <vector>

namespace tandem::fleet {

using Table = std::vector<std::vector<std::string>>;  // Rows of equal length.

// Returns a line for each row, with the columns aligned.
std::string lay_out(const Table& table);

}  // namespace tandem::fleet
