#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "text/tokenizer.h"

// GetTokenizer carries a tokenizer's files as a ZIP archive.
namespace tandem::rpc {

// This bounds the archive, and each unpacked file.
inline constexpr size_t kMostTokenizerBytes = size_t{256} << 20;

// Equal files give equal archives. A GGUF file contributes only its metadata.
std::string pack_tokenizer(const std::filesystem::path& folder_or_gguf);

// Unpacks into a temporary folder, and reads only the files that a tokenizer has.
std::shared_ptr<const Tokenizer> unpack_tokenizer(std::string_view archive);

}  // namespace tandem::rpc
