#include "hub/resolve.h"

#include <algorithm>

#include "base/log.h"
#include "formats/gguf_header.h"
#include "formats/safetensors.h"
#include "hub/environment.h"
#include "hub/fetch.h"
#include "hub/model_files.h"
#include "hub/ollama_store.h"
#include "models/definition.h"
#include "models/draft/checkpoint.h"
#include "models/draft/head.h"
#include "models/image/pipeline_files.h"
#include "models/short_names.h"
#include "models/vision/tower_checkpoint.h"

namespace tandem {
namespace hub {
namespace {

namespace fs = std::filesystem;

struct CachedModel {
  std::string commit;
  fs::path path;
  // A file that is not cached, but that the hub may have and that would matter. It is empty if the
  // cache rules out every such file.
  std::string doubt;
};

std::optional<fs::path> find_gguf(const fs::path& folder, const ModelId& id, Need need) {
  const Listing cached{"", files_below(folder)};
  const std::vector<std::string> matches = matching_ggufs(gguf_models(cached.files), id);
  if (matches.size() != 1) return std::nullopt;
  const auto is_cached = [&](const std::string& part) { return cached.has(part); };
  if (need == Need::weights && !std::ranges::all_of(gguf_part_names(matches.front()), is_cached)) {
    return std::nullopt;
  }
  return folder / matches.front();
}

bool may_have_projector(const fs::path& gguf) {
  try {
    return usually_has_projector(
        GgufMetadata::read(gguf).string("general.architecture").value_or(""));
  } catch (const Error&) {
    return false;  // Opening the model reports it.
  }
}

// transformers caches an embedding model without the files that say how to pool. Most models have
// no such files, so they count as missing only if the model's type or name shows that it embeds.
std::string missing_pooling_file(const RepoCache& cache, const ModelId& id, const Listing& cached) {
  const fs::path snapshot = cache.snapshot(cached.commit);
  std::string missing;
  bool embeds = id.repo.find("mbed") != std::string::npos;
  const auto other_file = [&](std::string_view name) -> std::optional<JsonValue> {
    if (cached.has(name)) return JsonValue::read(snapshot / name);
    if (!cache.known_absent(cached.commit, name)) missing = name;
    return std::nullopt;
  };
  try {
    const std::optional<JsonValue> modules = other_file(kModulesFile);
    for (const std::string& name :
         modules ? dense_stage_files(*modules) : std::vector<std::string>()) {
      if (!cached.has(name) && !cache.known_absent(cached.commit, name)) missing = name;
    }
    embeds |= ModelDefinition(JsonValue::read(snapshot / kConfigFile), other_file)
                  .describe()
                  .encoder.has_value();
  } catch (const Error&) {
    embeds |= cached.has(kModulesFile);  // Opening the model reports the fault, if it stays.
  }
  return embeds ? missing : "";
}

std::optional<CachedModel> find_cached(const RepoCache& cache, const ModelId& id, Need need) {
  const std::optional<std::string> commit = cache.commit_of(id.revision);
  if (!commit) return std::nullopt;
  const fs::path snapshot = cache.snapshot(*commit);
  const Listing cached{*commit, files_below(snapshot)};
  CachedModel model{*commit, snapshot, ""};

  const auto is_cached = [&](std::string_view name) { return cached.has(name); };
  if (need == Need::adapter) {
    const std::vector<std::string> files = adapter_files_among(cached.files, id);
    if (files.empty()) return std::nullopt;
    if (files.size() == 1) model.path /= files.front();
    return model;
  }
  if (id.quant.empty() && pipeline::is_complete(is_cached)) return model;
  const bool has_tokenizer = cached.has(tokenizer_file(is_cached));
  if (id.quant.empty() &&
      (has_tokenizer || DraftCheckpoint::is_at(snapshot) || PredictionHead::is_at(snapshot)) &&
      (need == Need::tokenizer || (cached.has(kConfigFile) && has_whole_weights(snapshot)))) {
    if (need == Need::weights) model.doubt = missing_pooling_file(cache, id, cached);
    std::vector<std::string_view> optional(kOptionalFiles.begin(), kOptionalFiles.end());
    if (names_known_tower(snapshot))
      optional.insert(optional.begin(), kProcessorFiles.begin(), kProcessorFiles.end());
    for (const std::string_view name : optional) {
      if (!cached.has(name) && !cache.known_absent(*commit, name)) model.doubt = name;
    }
    return model;
  }

  std::optional<fs::path> gguf = find_gguf(snapshot, id, need);
  if (!gguf && need == Need::tokenizer) gguf = find_gguf(cache.gguf_headers(*commit), id, need);
  if (!gguf) return std::nullopt;
  model.path = *gguf;
  if (need == Need::weights && std::ranges::none_of(cached.files, is_projector) &&
      !cache.known_absent(*commit, kAnyProjector) && may_have_projector(*gguf)) {
    model.doubt = "an mmproj file";
  }
  // A bare name means the safetensors, if the repository has them.
  if (id.quant.empty() && !(cache.known_absent(*commit, kSafetensorsFile) &&
                            cache.known_absent(*commit, kSafetensorsIndex))) {
    model.doubt = kSafetensorsFile;
  }
  return model;
}

// Returns nothing if the hub cannot be reached, and the cached model has to do.
std::optional<Listing> list_unless_cached(RemoteRepo& remote, const ModelId& id,
                                          const std::optional<CachedModel>& cached, bool refresh) {
  // A request that only settles a doubt should neither wait long nor move to another commit.
  const bool only_in_doubt = cached && !refresh;
  try {
    return remote.list(only_in_doubt ? cached->commit : id.revision, only_in_doubt);
  } catch (const DownloadError& error) {
    if (!cached) throw;
    log::warn("using the cached {} without checking for {}: {}", id.repo,
              refresh ? "a newer one" : cached->doubt, error.what());
    return std::nullopt;
  }
}

fs::path update(const ModelId& id, const RepoCache& cache, const std::optional<CachedModel>& cached,
                Need need, bool refresh) {
  RemoteRepo remote(id.repo);
  const std::optional<Listing> listing = list_unless_cached(remote, id, cached, refresh);
  if (!listing) return cached->path;
  fs::path path =
      fetch_model(remote, cache, id, *listing, need, refresh ? Trust::hash : Trust::size);
  // This comes last, so that an update that fails leaves the older snapshot in use.
  cache.set_commit(id.revision, listing->commit);
  return path;
}

// The revision keeps its commit, if it has one, since other files may be cached under that.
fs::path list_and_preview(const ModelId& id, const RepoCache& cache,
                          const std::optional<CachedModel>& cached, ModelPreview& preview) {
  RemoteRepo remote(id.repo);
  const std::optional<Listing> listing = list_unless_cached(remote, id, cached, /*refresh=*/false);
  if (!listing) return cached->path;
  if (!cache.commit_of(id.revision)) cache.set_commit(id.revision, listing->commit);
  return fetch_preview(remote, cache, id, *listing, preview);
}

fs::path resolve_on_hub(const std::string& model, const ModelId& id, Need need, bool refresh,
                        ModelPreview* preview) {
  const RepoCache cache(id.repo);
  const std::optional<CachedModel> cached = find_cached(cache, id, need);
  if (cached && (is_offline() || (cached->doubt.empty() && !refresh))) {
    if (!cached->doubt.empty()) {
      log::warn("using the cached {} without checking for {}, as HF_HUB_OFFLINE is set.", id.repo,
                cached->doubt);
    }
    return cached->path;
  }
  try {
    if (is_offline()) {
      throw DownloadError(
          fmt::format("HF_HUB_OFFLINE is set, and the cache in {} lacks it. Unset "
                      "that variable.",
                      cache_folder().string()));
    }
    if (preview != nullptr) return list_and_preview(id, cache, cached, *preview);
    return update(id, cache, cached, need, refresh);
  } catch (const DownloadError& failure) {
    fail<UnreachableModel>("cannot download {}: {}", printable(model), failure.what());
  }
}

fs::path resolve(const std::string& model, Need need, bool refresh,
                 ModelPreview* preview = nullptr) {
  std::error_code error;
  if (fs::exists(model, error)) return model;
  if (const std::optional<OllamaModel> stored = find_ollama_model(model)) return stored->gguf;
  const std::optional<ModelId> id = ModelId::parse(hub_name(model));
  if (!id || (model == id->repo && model.ends_with(".gguf"))) {
    fail<UnreachableModel>(
        "'{}' is neither a path that exists nor a model's name. Give a folder, a .gguf file or "
        "owner/name[@revision][:Q4_K_M].",
        printable(model, 300));
  }
  return resolve_on_hub(model, *id, need, refresh, preview);
}

}  // namespace
}  // namespace hub

std::string hub_name(const std::string& model) {
  const auto found = std::ranges::find(short_names(), hub::normal_name(model), &ShortName::name);
  return found == short_names().end() ? model : std::string(found->repo);
}

std::filesystem::path resolve_model(const std::string& model, Need need) {
  return hub::resolve(model, need, /*refresh=*/false);
}

std::filesystem::path pull_model(const std::string& model) {
  return hub::resolve(model, Need::weights, /*refresh=*/true);
}

std::filesystem::path pull_from_hub(const std::string& name) {
  const std::optional<hub::ModelId> id = hub::ModelId::parse(hub_name(name));
  if (!id) {
    fail<UnreachableModel>(
        "The model '{}' was not found. Give its name on Hugging Face, as owner/name or "
        "owner/name:Q4_K_M.",
        printable(name, 300));
  }
  return hub::resolve_on_hub(name, *id, Need::weights, /*refresh=*/true, nullptr);
}

std::filesystem::path preview_model(const std::string& model, ModelPreview& preview) {
  return hub::resolve(model, Need::weights, /*refresh=*/false, &preview);
}

}  // namespace tandem
