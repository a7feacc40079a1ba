#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf.h"
#include "formats/stored_tensor.h"

namespace tandem {

inline constexpr size_t kMaxGgufHeaderBytes = size_t{128} << 20;

// Every tensor has a known type, and lies within the file and apart from the others.
struct GgufHeader {
  GgufMetadata metadata;
  std::vector<StoredTensor> tensors;
};

// `start` is the beginning of a file of `file_size` bytes. Returns nothing if the header extends
// past `start`.
std::optional<GgufHeader> parse_gguf_header(std::span<const std::byte> start,
                                            const std::string& file_name, uint64_t file_size);

// Works like parse_gguf_header, but stops before the list of tensors.
std::optional<GgufMetadata> parse_gguf_metadata(std::span<const std::byte> start,
                                                const std::string& file_name, uint64_t file_size);

// Returns a whole file's bytes up to its list of tensors, which is all that parse_gguf_metadata
// reads.
std::span<const std::byte> gguf_metadata_bytes(std::span<const std::byte> file,
                                               const std::string& file_name);

// Returns the names of all the parts of "NAME-00002-of-00003.gguf", in order. Any other name is a
// single part.
std::vector<std::string> gguf_part_names(std::string_view name);

}  // namespace tandem
