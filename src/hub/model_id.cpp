#include "hub/model_id.h"

#include <algorithm>
#include <array>
#include <set>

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

// Returns the name in lower case, without ".gguf" and the number of a part.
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

// The parts of a name that lie between its separators.
std::vector<std::string> words_in(std::string_view name) {
  std::vector<std::string> words(1);
  for (const char letter : lower_case(name)) {
    if (std::string_view("-._/ ").find(letter) == kNowhere) {
      words.back() += letter;
    } else {
      words.emplace_back();
    }
  }
  return words;
}

bool mentions(std::string_view name, std::string_view word) {
  return std::ranges::count(words_in(name), word) > 0;
}

// Whether the word starts the name of a weight type, as "q4", "iq3" and "bf16" do.
bool is_type_word(std::string_view word) {
  const size_t digit = word.find_first_of("0123456789");
  constexpr std::array<std::string_view, 9> kStarts{"q",  "iq",   "tq",   "f",  "bf",
                                                    "fp", "mxfp", "nvfp", "int"};
  return digit != kNowhere && std::ranges::count(kStarts, word.substr(0, digit)) > 0;
}

constexpr std::array<std::string_view, 4> kDraftKinds{"mtp", "eagle3", "dflash", "dspark"};
// These words suggest a side file. But a whole model's name may have them too, as in
// "Qwen3.6-27B-MTP-Q4_0.gguf".
constexpr std::array<std::string_view, 12> kSideWords{"mtp",     "eagle3",    "dflash",  "dspark",
                                                      "nextn",   "draft",     "drafter", "lora",
                                                      "adapter", "projector", "vocoder", "vocab"};

// llama.cpp's drafts start with their kind, and an importance matrix names no weight type.
bool is_surely_side_file(const std::string& file) {
  const std::vector<std::string> words = words_in(file.substr(file.rfind('/') + 1));
  return std::ranges::count(kDraftKinds, words.front()) > 0 ||
         (mentions(file, "imatrix") && std::ranges::none_of(words, is_type_word));
}

// A side word is part of the model's name only if the repository's name and every model have it.
std::vector<std::string> without_side_files(std::span<const std::string> files,
                                            std::string_view repo) {
  std::vector<std::string> models;
  std::ranges::remove_copy_if(files, std::back_inserter(models), is_surely_side_file);
  for (const std::string_view word : kSideWords) {
    const auto has_it = [&](const std::string& file) { return mentions(file, word); };
    if (!mentions(repo, word) || !std::ranges::all_of(models, has_it))
      std::erase_if(models, has_it);
  }
  return models;
}

// The types that a name without one may get. Four bits give most of a model's quality at the best
// speed, so they come first, then the larger types, and last those that lose much.
constexpr auto kTypesByPreference = std::to_array<std::string_view>(
    {"q4_k_m", "q4_k_xl", "q4_k_l", "q4_k",   "q4_k_s",  "mxfp4",   "mxfp4_moe",
     "iq4_xs", "iq4_nl",  "q4_0",   "q4_1",   "q5_k_m",  "q5_k_xl", "q5_k",
     "q5_k_s", "q5_0",    "q5_1",   "q6_k",   "q6_k_xl", "q8_0",    "q8_k_xl",
     "bf16",   "f16",     "fp16",   "f32",    "q3_k_xl", "q3_k_l",  "q3_k_m",
     "q3_k_s", "iq3_m",   "iq3_s",  "iq3_xs", "iq3_xxs", "q2_k_xl", "q2_k"});

// These words say how a file was quantised, and not which model it holds.
constexpr std::array<std::string_view, 4> kRecipeWords{"ud", "i1", "imat", "imatrix"};

// Returns the words of the file's path that say which model and type it holds.
std::set<std::string> model_words(const std::string& file) {
  std::set<std::string> words;
  for (std::string& word : words_in(stem_of(file))) {
    if (std::ranges::count(kRecipeWords, word) == 0) words.insert(std::move(word));
  }
  return words;
}

std::vector<std::string> of_type(const std::vector<std::string>& models, std::string_view type) {
  std::vector<std::string> matches;
  for (const bool at_end : {true, false}) {
    for (const std::string& model : models) {
      if (has_word(stem_of(model), type, at_end)) matches.push_back(model);
    }
    if (!matches.empty()) break;
  }
  // A repository may hold one model by several recipes, or both split and whole. The plainest has
  // the shortest name.
  const auto is_another_model = [&](const std::string& file) {
    return model_words(file) != model_words(matches.front());
  };
  if (matches.empty() || std::ranges::any_of(matches, is_another_model)) return matches;
  return {*std::ranges::min_element(matches, {}, [](const auto& file) { return file.size(); })};
}

}  // namespace

std::optional<ModelId> ModelId::parse(std::string_view text) {
  // Ollama and the hub's own pages put the host before the name.
  for (const std::string_view host :
       {"hf.co/", "huggingface.co/", "https://hf.co/", "https://huggingface.co/"}) {
    if (!text.starts_with(host)) continue;
    text.remove_prefix(host.size());
    for (const std::string_view page : {"/", "/tree/main"}) {
      if (text.ends_with(page)) text.remove_suffix(page.size());
    }
  }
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
  if (id.quant == "latest") id.quant.clear();  // Ollama's tag for a name without one.
  return id;
}

std::vector<std::string> gguf_models(std::span<const std::string> files) {
  std::vector<std::string> models;
  for (const std::string& file : files) {
    if (!file.ends_with(".gguf") || is_projector(file)) continue;
    if (file.find("-00001-of-") != kNowhere || file.find("-of-0") == kNowhere) {
      models.push_back(file);
    }
  }
  std::ranges::sort(models);
  return models;
}

std::vector<std::string> matching_ggufs(std::span<const std::string> files, const ModelId& id) {
  const std::string& quant = id.quant;
  if (std::ranges::find(files, quant) != files.end()) return {quant};
  std::vector<std::string> models = without_side_files(files, id.repo);
  if (!quant.empty()) return of_type(models, lower_case(quant));
  for (const std::string_view type : kTypesByPreference) {
    if (std::vector<std::string> matches = of_type(models, type); !matches.empty()) return matches;
  }
  return models;
}

std::string quant_of(const std::string& file, std::span<const std::string> files,
                     const std::string& repo) {
  const std::string stem = stem_of(file);
  for (size_t start = stem.size(); start-- > 0;) {
    if (start > 0 && std::string_view("-./").find(stem[start - 1]) == kNowhere) continue;
    const ModelId id{repo, "", file.substr(start, stem.size() - start)};
    if (is_type_word(words_in(id.quant).front()) && matching_ggufs(files, id) == std::vector{file})
      return id.quant;
  }
  return file;
}

std::string normal_name(std::string_view name) {
  for (const std::string_view host : {"hf.co/", "huggingface.co/"}) {
    if (name.starts_with(host)) name.remove_prefix(host.size());
  }
  if (constexpr std::string_view kLatest = ":latest"; name.ends_with(kLatest))
    name.remove_suffix(kLatest.size());
  return lower_case(name);
}

bool is_projector(std::string_view file) {
  return file.ends_with(".gguf") && lower_case(file).find("mmproj") != kNowhere;
}

bool is_head_file(std::string_view file) {
  return file.ends_with(".gguf") &&
         lower_case(file.substr(file.rfind('/') + 1)).starts_with("mtp-");
}

namespace {

// A repository may hold several models. Among one's files, the first of `types` wins.
std::optional<std::string> choose_side_file(std::span<const std::string> files,
                                            const std::string& model,
                                            bool (*is_wanted)(std::string_view),
                                            const std::array<const char*, 4>& types) {
  std::vector<std::string> wanted;
  std::ranges::copy_if(files, std::back_inserter(wanted), is_wanted);
  if (wanted.empty()) return std::nullopt;
  const std::vector<std::string> own = words_in(model);
  return std::ranges::min(wanted, {}, [&](const std::string& file) {
    const auto shared = std::ranges::count_if(own, [&](const std::string& word) {
      return word.size() > 1 && !is_type_word(word) && mentions(file, word);
    });
    const auto* type =
        std::ranges::find_if(types, [&](const char* each) { return mentions(file, each); });
    return std::tuple(-shared, type - types.begin(), file);
  });
}

}  // namespace

// Floats come first, since they are rounded only once.
std::optional<std::string> choose_projector(std::span<const std::string> files,
                                            const std::string& model) {
  return choose_side_file(files, model, is_projector, {"f16", "bf16", "f32", "q8"});
}

std::optional<std::string> choose_head(std::span<const std::string> files,
                                       const std::string& model) {
  return choose_side_file(files, model, is_head_file, {"q8", "bf16", "f16", "q4"});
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
