#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "text/tokenizer.h"

// A tokenizer's files as a ZIP, which is how GetTokenizer carries them.
namespace tandem::rpc {

inline constexpr size_t kMostTokenizerBytes = size_t{256} << 20;  // Packed, and each file unpacked.

// The same files give the same bytes. Of a GGUF file, it takes the metadata.
std::string pack_tokenizer(const std::filesystem::path& folder_or_gguf);

// Passes through a temporary folder, and reads only the files that a tokenizer has.
std::shared_ptr<const Tokenizer> unpack_tokenizer(std::string_view archive);

}  // namespace tandem::rpc
