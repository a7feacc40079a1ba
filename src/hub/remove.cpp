#include "hub/remove.h"

#include <algorithm>
#include <set>

#include "base/files.h"
#include "formats/gguf_header.h"
#include "hub/cache.h"
#include "hub/local_models.h"
#include "hub/model_id.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;

// Other programs keep their own formats in the same cache.
bool may_be_weights(const std::string& file) {
  constexpr std::string_view kSmall[]{".json", ".txt", ".md", ".jinja", ".model", ""};
  return !is_projector(file) && !is_head_file(file) &&
         std::ranges::count(kSmall, fs::path(file).extension().string()) == 0;
}

class Remover {
 public:
  explicit Remover(ModelId id) : id_(std::move(id)), cache_(id_.repo) {}

  // Returns the bytes that were freed.
  uint64_t remove(const fs::path& model) {
    const std::map<std::string, std::string> revisions = cache_.revisions();
    const auto own = revisions.find(id_.revision);
    if (own == revisions.end()) return 0;
    const std::string& commit = own->second;
    const bool is_shared =
        std::ranges::count(revisions, commit, [](const auto& each) { return each.second; }) > 1;
    const fs::path snapshot = cache_.snapshot(commit);
    const auto [own_files, others] = sort_files(snapshot, model);
    if (is_shared && !others.empty()) {
      fail<NotOursToRemove>(
          "another revision of {} has the same files, and this one has {} too. Remove that "
          "revision's models first, or use 'hf cache rm'.",
          id_.repo, printable(others.front()));
    }
    const std::set<std::string> before = linked_blobs();
    if (others.empty()) erase(cache_.folder() / "refs" / id_.revision);
    if (others.empty() && !is_shared) erase_snapshot(commit);
    if (!others.empty()) {
      for (const std::string& file : own_files) erase(snapshot / file);
    }
    const std::set<std::string> after = linked_blobs();
    for (const std::string& hash : before) {
      if (after.contains(hash)) continue;
      // A download links a blob while it holds this lock.
      const FileLock lock(cache_.lock(hash), id_.repo);
      if (!linked_blobs().contains(hash)) erase(cache_.blob(hash));
    }
    erase_if_empty();
    return freed_;
  }

  // Removes unfinished files, and what has arrived of the usual revision.
  uint64_t remove_leftovers() {
    const std::map<std::string, std::string> revisions = cache_.revisions();
    if (revisions.size() == 1 && is_commit(revisions.begin()->first))
      id_.revision = revisions.begin()->first;
    if (const auto own = revisions.find(id_.revision); own != revisions.end()) {
      for (const std::string& file : sort_files(cache_.snapshot(own->second), {}).others) {
        fail<NotOursToRemove>("{} has {}, which is another program's. Use 'hf cache rm model/{}'.",
                              id_.repo, printable(file), id_.repo);
      }
      remove({});
    }
    for (const fs::path blob : entries_in(cache_.folder() / "blobs")) {
      if (blob.extension() != ".incomplete") continue;
      const FileLock lock(cache_.lock(blob.stem()), id_.repo);
      erase(cache_.partial_blob(blob.stem()));
    }
    erase_if_empty();
    return freed_;
  }

 private:
  struct SortedFiles {
    std::vector<std::string> own;
    std::vector<std::string> others;  // These may be the weights of other models.
  };

  void erase_if_empty() {
    if (entries_in(cache_.folder() / "snapshots").empty() &&
        entries_in(cache_.folder() / "blobs").empty())
      erase(cache_.folder());
  }

  // Without a `model`, all files of tandem's two formats are its own.
  static SortedFiles sort_files(const fs::path& snapshot, const fs::path& model) {
    SortedFiles files;
    // What a link leads to is not the cache's.
    if (std::error_code gone; fs::is_symlink(snapshot, gone)) return files;
    const std::vector<std::string> parts =
        gguf_part_names(model.lexically_relative(snapshot).string());
    for (const std::string& file : files_below(snapshot)) {
      const bool is_own = model.empty() ? file.ends_with(".safetensors") || file.ends_with(".gguf")
                          : model == snapshot ? file.ends_with(".safetensors")
                                              : std::ranges::count(parts, file) > 0;
      if (is_own) {
        files.own.push_back(file);
      } else if (may_be_weights(file)) {
        files.others.push_back(file);
      }
    }
    return files;
  }

  void erase_snapshot(const std::string& commit) {
    for (const fs::path& path :
         {cache_.snapshot(commit), cache_.gguf_headers(commit),
          cache_.folder() / ".no_exist" / commit, cache_.folder() / "trees" / (commit + ".json")}) {
      erase(path);
    }
  }

  [[nodiscard]] std::set<std::string> linked_blobs() const {
    const fs::path snapshots = cache_.folder() / "snapshots";
    std::set<std::string> hashes;
    if (!is_listed(snapshots)) return hashes;
    // This throws for a folder that cannot be read, since that may use any blob.
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshots)) {
      const fs::path target = entry.is_symlink() ? fs::read_symlink(entry) : fs::path();
      if (target.parent_path().filename() == "blobs") hashes.insert(target.filename());
    }
    return hashes;
  }

  void erase(const fs::path& path) {
    std::error_code error;
    const auto count = [&](const fs::path& file) {
      if (fs::is_regular_file(fs::symlink_status(file, error)))
        freed_ += fs::file_size(file, error);
    };
    count(path);
    if (fs::is_directory(fs::symlink_status(path, error))) {
      for (const std::string& file : files_below(path)) count(path / file);
    }
    fs::remove_all(path, error);
    if (error)
      fail("cannot remove {}: {}. Check who owns the cache.", path.string(), error.message());
  }

  ModelId id_;
  RepoCache cache_;
  uint64_t freed_ = 0;
};

}  // namespace

Removal remove_model(const std::string& name, std::span<const fs::path> folders) {
  const std::vector<LocalModel> models = list_local_models(folders);
  const LocalModel* model = find_local_model(models, name);
  if (model != nullptr && model->source == LocalModel::Source::ollama) {
    fail<NotOursToRemove>(
        "{0} is in Ollama's store, which tandem never changes. Use 'ollama rm {0}'.", model->name);
  }
  if (model != nullptr && model->source == LocalModel::Source::folder) {
    fail<NotOursToRemove>(
        "{} is in --models-dir, which tandem never changes. Delete its files yourself.",
        model->name);
  }
  const std::optional<ModelId> id = ModelId::parse(model != nullptr ? model->name : name);
  if (id && model != nullptr) return {model->name, Remover(*id).remove(model->path)};
  // A download that was given up leaves files that are no model.
  if (id && id->repo == name && is_listed(RepoCache(name).folder()) &&
      std::ranges::none_of(models, [&](const LocalModel& each) {
        return each.name.starts_with(name + ":") || each.name.starts_with(name + "@");
      })) {
    return {name, Remover(*id).remove_leftovers()};
  }
  fail<NoSuchModel>("The model '{}' was not found. 'tandem list' has the names.",
                    printable(name, 300));
}

}  // namespace tandem::hub
