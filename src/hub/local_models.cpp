#include "hub/local_models.h"

#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "base/files.h"
#include "formats/gguf_header.h"
#include "formats/safetensors.h"
#include "hub/cache.h"
#include "hub/environment.h"
#include "hub/left_out.h"
#include "hub/model_files.h"
#include "hub/model_id.h"
#include "hub/ollama_store.h"
#include "models/image/pipeline_files.h"
#include "models/lora/adapter_files.h"
#include "models/short_names.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;
using Source = LocalModel::Source;

void count_file(const fs::path& file, LocalModel& model) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) return;
  model.bytes += status.st_size;
  model.modified = std::max<int64_t>(model.modified, status.st_mtime);
}

LocalModel local_model(const std::string& name, Source source, const fs::path& path) {
  LocalModel model{.name = name, .aliases = {normal_name(name)}, .source = source, .path = path};
  if (std::error_code gone; fs::is_directory(path, gone)) {
    for (const std::string& file : files_below(path)) {
      if (!file.ends_with(".gguf") && !file.starts_with('.')) count_file(path / file, model);
    }
  } else {
    for (const std::string& part : gguf_part_names(path.string())) count_file(part, model);
  }
  return model;
}

bool holds_a_model(const fs::path& folder) {
  const auto has = [&](std::string_view name) { return is_listed(folder / name); };
  return (has(kConfigFile) && has_whole_weights(folder)) ||
         (has(pipeline::kIndex) && pipeline::is_complete(has)) || has(kAdapterWeights);
}

std::vector<std::string> whole_ggufs(const fs::path& folder, std::span<const std::string> files) {
  std::vector<std::string> models = gguf_models(files);
  std::erase_if(models, [&](const std::string& model) {
    return !std::ranges::all_of(gguf_part_names(model),
                                [&](const auto& part) { return is_listed(folder / part); });
  });
  return models;
}

// A model is named by its path below the root, and a lone GGUF file also by its folder's.
void add_folder_models(const fs::path& root, const fs::path& below, int levels,
                       std::vector<LocalModel>& models) {
  const fs::path folder = below.empty() ? root : root / below;
  const bool is_model = holds_a_model(folder);
  if (is_model) {
    const fs::path own_name = (fs::absolute(root) / "").lexically_normal().parent_path().filename();
    models.push_back(local_model(below.empty() ? own_name : below, Source::folder, folder));
  }
  const std::vector<std::string> entries = entries_in(folder);
  const std::vector<std::string> ggufs = whole_ggufs(folder, entries);
  if (!is_model && ggufs.empty() && is_listed(folder / kConfigFile))
    note_left_out(folder, "it lacks some or all of its safetensors files. Download it again.");
  for (const std::string& entry : entries) {
    if (entry.ends_with(".GGUF")) note_left_out(folder / entry, "end its name with .gguf.");
  }
  for (const std::string& file : ggufs) {
    const size_t ending =
        std::string_view(gguf_part_names(file).size() > 1 ? "-00001-of-00002.gguf" : ".gguf")
            .size();
    LocalModel& model = models.emplace_back(
        local_model(below / file.substr(0, file.size() - ending), Source::folder, folder / file));
    model.aliases.push_back(normal_name((below / file).string()));
    if (ggufs.size() == 1 && !below.empty()) model.aliases.push_back(normal_name(below.string()));
  }
  for (const std::string& entry : entries) {
    std::error_code gone;
    const bool loops = fs::is_symlink(folder / entry, gone) &&
                       (fs::canonical(folder, gone) / "")
                           .string()
                           .starts_with((fs::canonical(folder / entry, gone) / "").string());
    if (!is_model && !loops && levels > 0 && fs::is_directory(folder / entry, gone))
      add_folder_models(root, below / entry, levels - 1, models);
  }
}

void add_revision_models(const RepoCache& cache, const ModelId& id, const std::string& commit,
                         std::vector<LocalModel>& models) {
  const fs::path snapshot = cache.snapshot(commit);
  const std::string name =
      id.revision == ModelId().revision ? id.repo : id.repo + "@" + id.revision;
  const size_t first = models.size();
  if (holds_a_model(snapshot)) models.push_back(local_model(name, Source::hub, snapshot));
  const std::vector<std::string> ggufs = whole_ggufs(snapshot, files_below(snapshot));
  const bool is_name_free = models.size() == first;
  for (const std::string& file : ggufs) {
    models.push_back(
        local_model(name + ":" + quant_of(file, ggufs, id.repo), Source::hub, snapshot / file));
    models.back().aliases.push_back(normal_name(fmt::format("{}:{}", name, file)));
    if (is_name_free && matching_ggufs(ggufs, id) == std::vector{file})
      models.back().aliases.push_back(normal_name(name));
  }
  for (LocalModel& model : std::span(models).subspan(first)) {
    for (const auto& [short_name, repo] : short_names()) {
      if (std::ranges::count(model.aliases, normal_name(repo)) > 0)
        model.aliases.emplace_back(short_name);
    }
  }
}

}  // namespace

std::string_view LocalModel::source_name() const {
  return source == Source::hub ? "hub" : source == Source::ollama ? "ollama" : "folder";
}

std::vector<LocalModel> list_cached_models() {
  std::vector<LocalModel> models;
  for (const std::string& repo : cached_repos()) {
    const RepoCache cache(repo);
    for (const auto& [revision, commit] : cache.revisions())
      add_revision_models(cache, {repo, revision, ""}, commit, models);
  }
  return models;
}

std::vector<LocalModel> list_local_models(std::span<const fs::path> folders) {
  constexpr int kMostLevels = 3;
  std::vector<LocalModel> models;
  for (const fs::path& folder : folders) add_folder_models(folder, "", kMostLevels, models);
  for (const OllamaModel& stored : list_ollama_models()) {
    LocalModel& model = models.emplace_back(local_model(stored.name, Source::ollama, stored.gguf));
    count_file(stored.manifest, model);
    if (stored.projector) count_file(*stored.projector, model);
  }
  std::ranges::move(list_cached_models(), std::back_inserter(models));

  std::set<std::string> names;
  std::set<std::string> aliases;
  std::vector<LocalModel> kept;
  for (LocalModel& model : models) {
    if (printable(model.name, model.name.size()) != model.name) {
      note_left_out(model.name, "its name is not printable UTF-8. Rename it.");
      continue;
    }
    if (!names.insert(model.name).second) continue;
    std::erase_if(model.aliases,
                  [&](const std::string& alias) { return !aliases.insert(alias).second; });
    kept.push_back(std::move(model));
  }
  return kept;
}

const LocalModel* find_local_model(std::span<const LocalModel> models, std::string_view name) {
  auto found = std::ranges::find(models, name, &LocalModel::name);
  if (found == models.end()) {
    found = std::ranges::find_if(models, [normal = normal_name(name)](const LocalModel& model) {
      return std::ranges::count(model.aliases, normal) > 0;
    });
  }
  return found == models.end() ? nullptr : &*found;
}

}  // namespace tandem::hub
