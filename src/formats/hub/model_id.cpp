#include "formats/hub/model_id.h"

#include <algorithm>

#include "formats/gguf_header.h"
#include "formats/safetensors.h"

namespace tandem::hub {
namespace {

constexpr auto kNowhere = std::string_view::npos;

bool is_repo_name(std::string_view name) {
  constexpr std::string_view kAllowed = "abcdefghijklmnopqrstuvwxyz0123456789_-.";
  // The cache joins owner and name with "--".
  return !name.empty() && name.size() <= 96 && name.front() != '.' && name.front() != '-' &&
         lower_case(name).find_first_not_of(kAllowed) == kNowhere && name.find("--") == kNowhere;
}

// In lower case, without ".gguf" and the number of a part.
std::string stem_of(const std::string& file) {
  constexpr size_t kPartSize = std::string_view("-00001-of-00002").size();
  std::string stem = lower_case(file.substr(0, file.size() - std::string_view(".gguf").size()));
  if (gguf_part_names(file).size() > 1) stem.resize(stem.size() - kPartSize);
  return stem;
}

// Q4_K is not a word of "model-Q4_K_M", nor F16 of "model-BF16".
bool has_word(std::string_view stem, std::string_view word, bool at_end) {
  for (size_t at = stem.find(word); at != kNowhere; at = stem.find(word, at + 1)) {
    const size_t end = at + word.size();
    const bool starts = at == 0 || std::string_view("-._/").find(stem[at - 1]) != kNowhere;
    const bool ends = end == stem.size() || (!at_end && (stem[end] == '-' || stem[end] == '.'));
    if (starts && ends) return true;
  }
  return false;
}

}  // namespace

std::optional<ModelId> ModelId::parse(std::string_view text) {
  ModelId id;
  id.repo = text.substr(0, text.find_first_of("@:"));
  const size_t slash = id.repo.find('/');
  if (slash == kNowhere || !is_repo_name(id.repo.substr(0, slash)) ||
      !is_repo_name(id.repo.substr(slash + 1))) {
    return std::nullopt;
  }
  for (const char mark : {'@', ':'}) {
    const size_t at = text.find(mark);
    if (at == kNowhere) continue;
    const std::string_view part = text.substr(at + 1, text.find_first_of("@:", at + 1) - at - 1);
    if (at != text.rfind(mark) || !is_safe_relative_path(part)) return std::nullopt;
    (mark == '@' ? id.revision : id.quant) = part;
  }
  return id;
}

std::vector<std::string> gguf_models(std::span<const std::string> files) {
  std::vector<std::string> models;
  for (const std::string& file : files) {
    if (!file.ends_with(".gguf") || lower_case(file).find("mmproj") != kNowhere) continue;
    if (file.find("-00001-of-") != kNowhere || file.find("-of-0") == kNowhere) {
      models.push_back(file);
    }
  }
  std::ranges::sort(models);
  return models;
}

std::vector<std::string> matching_ggufs(std::span<const std::string> models,
                                        std::string_view quant) {
  if (quant.empty() && models.size() == 1) return {models.front()};
  if (std::ranges::find(models, quant) != models.end()) return {std::string(quant)};
  const std::string word = quant.empty() ? "q4_k_m" : lower_case(quant);
  std::vector<std::string> matches;
  for (const bool at_end : {true, false}) {
    for (const std::string& model : models) {
      if (has_word(stem_of(model), word, at_end)) matches.push_back(model);
    }
    if (!matches.empty()) break;
  }
  // Some repositories hold one model both split and whole. The whole one sorts last.
  if (matches.size() == 2 && stem_of(matches[0]) == stem_of(matches[1])) return {matches[1]};
  return matches;
}

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == kNowhere;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

}  // namespace tandem::hub
