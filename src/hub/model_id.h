#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::hub {

// A parsed [hf.co/]owner/name[@revision][:quant]. No part can escape the cache when it is used as a
// path.
struct ModelId {
  std::string repo;
  std::string revision = "main";
  std::string quant;  // A type such as Q8_0, a GGUF file's name, or empty.

  static std::optional<ModelId> parse(std::string_view text);
};

// Returns the GGUF models among a repository's files. A split model is listed by its first part.
std::vector<std::string> gguf_models(std::span<const std::string> files);

// Returns the files that the id's `quant` names. With no `quant`, those are the models of the
// type that suits most uses, or all if no type is known. A side file, such as a draft or an
// adapter, matches only by its whole name.
std::vector<std::string> matching_ggufs(std::span<const std::string> files, const ModelId& id);

// Returns the shortest `quant` that names this one of a repository's GGUF models.
std::string quant_of(const std::string& file, std::span<const std::string> files,
                     const std::string& repo);

// Returns the form in which two names of one model are equal: in lower case, and without the hub's
// host or ":latest".
std::string normal_name(std::string_view name);

bool is_projector(std::string_view file);
// These two are for the file of a model's prediction head.
bool is_head_file(std::string_view file);
std::optional<std::string> choose_head(std::span<const std::string> files,
                                       const std::string& model);
// Returns the mmproj file among `files` that suits a GGUF model best, if there is one.
std::optional<std::string> choose_projector(std::span<const std::string> files,
                                            const std::string& model);

// Whether `text` is `digits` lower-case hexadecimal digits.
bool is_hex(std::string_view text, size_t digits);

inline bool is_commit(std::string_view text) { return is_hex(text, 40); }

std::string lower_case(std::string_view text);

}  // namespace tandem::hub
