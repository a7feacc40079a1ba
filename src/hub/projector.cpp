#include "hub/projector.h"

#include "base/error.h"
#include "base/files.h"
#include "formats/gguf_header.h"
#include "hub/cache.h"
#include "hub/model_id.h"
#include "hub/ollama_store.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> snapshot_around(const fs::path& file) {
  for (fs::path folder = file.parent_path(); folder.has_relative_path();
       folder = folder.parent_path()) {
    if (is_commit(folder.filename().string()) && folder.parent_path().filename() == "snapshots")
      return folder;
  }
  return std::nullopt;
}

std::optional<std::string> stated_name(const fs::path& file) {
  try {
    return GgufMetadata::read(file).string("general.name");
  } catch (const Error&) {
    return std::nullopt;  // Another model's damaged file must not stop this one.
  }
}

// A folder may hold many models, and a tower of the right width would load for the wrong one.
std::vector<std::string> namesakes_beside(const fs::path& model,
                                          bool (*is_wanted)(std::string_view)) {
  std::vector<std::string> files;
  std::error_code gone;
  for (fs::directory_iterator entry(model.parent_path(), gone), end; entry != end;
       entry.increment(gone)) {
    if (is_wanted(entry->path().filename().string())) files.push_back(entry->path().filename());
  }
  if (files.empty()) return {};
  const std::optional<std::string> name = stated_name(gguf_part_names(model.string()).front());
  std::erase_if(files, [&](const std::string& file) {
    return !name || stated_name(model.parent_path() / file) != name;
  });
  return files;
}

std::optional<fs::path> find_side_file(const fs::path& model, bool (*is_wanted)(std::string_view),
                                       decltype(choose_projector)* choose) {
  const fs::path file = fs::absolute(model);
  const std::optional<fs::path> snapshot = snapshot_around(file);
  const fs::path folder = snapshot.value_or(file.parent_path());
  const std::optional<std::string> name =
      choose(snapshot ? files_below(folder) : namesakes_beside(file, is_wanted),
             file.lexically_relative(folder));
  return name ? std::optional(folder / *name) : std::nullopt;
}

}  // namespace

std::optional<fs::path> find_projector(const fs::path& model) {
  if (model.filename().string().starts_with("sha256-")) {
    for (const OllamaModel& stored : list_ollama_models()) {
      if (stored.gguf == model && stored.projector) return stored.projector;
    }
  }
  return find_side_file(model, is_projector, choose_projector);
}

std::optional<fs::path> find_head(const fs::path& model) {
  // llama.cpp's converter names the head after its model.
  fs::path namesake = fs::absolute(model).replace_filename("mtp-" + model.filename().string());
  if (is_listed(namesake)) return namesake;
  return find_side_file(model, is_head_file, choose_head);
}

}  // namespace tandem::hub
