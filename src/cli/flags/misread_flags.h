#pragma once

#include <span>
#include <string_view>

#include "cli/command.h"

namespace tandem::cli {

// Throws a UsageError for an argument that the parser would misread: llama.cpp's "-hf" as -h, "-h
// HOST" as a call for help, or "-prompt=Hi" as -p with the value "rompt=Hi". `words` are the
// program's arguments, and `flags` are those of the command that they name.
void refuse_misread_flags(std::span<char* const> words, const Flags& flags);

}  // namespace tandem::cli
