#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::hub {

// owner/name[@revision][:quant]. No part can lead out of the cache when used as a path.
struct ModelId {
  std::string repo;
  std::string revision = "main";
  std::string quant;  // Or a GGUF file's name. May be empty.

  static std::optional<ModelId> parse(std::string_view text);
};

// The GGUF models among a repository's files, each by its first part.
std::vector<std::string> gguf_models(std::span<const std::string> files);

// Those of `files` that the id's `quant` names. With no `quant`: the only model, or else Q4_K_M. A
// side file, such as a draft or an adapter, matches only by its whole name.
std::vector<std::string> matching_ggufs(std::span<const std::string> files, const ModelId& id);

// Whether `text` is `digits` lower-case hexadecimal digits.
bool is_hex(std::string_view text, size_t digits);

inline bool is_commit(std::string_view text) { return is_hex(text, 40); }

std::string lower_case(std::string_view text);

}  // namespace tandem::hub
