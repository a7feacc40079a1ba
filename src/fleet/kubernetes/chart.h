#pragma once

#include <span>
#include <string_view>

namespace tandem::fleet {

// The Helm chart's files, which are built into the program.
struct ChartFile {
  std::string_view path;
  const char* text;
};

// The templates come in the order in which their objects are written.
std::span<const ChartFile> chart_files();

}  // namespace tandem::fleet
