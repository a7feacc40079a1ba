#pragma once

#include <span>
#include <string_view>

#include "cli/command.h"

namespace tandem::cli {

// Throws a UsageError for a word that the parser would take for something else than was meant:
// llama.cpp's "-hf" for -h, "-h HOST" for a call for help, or "-prompt=Hi" for -p with the value
// "rompt=Hi". `words` are the program's arguments, and `flags` those of the command that they name.
void refuse_misread_flags(std::span<char* const> words, const Flags& flags);

}  // namespace tandem::cli
