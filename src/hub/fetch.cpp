#include "hub/fetch.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/byte_size.h"
#include "base/files.h"
#include "base/log.h"
#include "base/machine.h"
#include "formats/safetensors.h"
#include "hub/model_files.h"
#include "models/builder/weight_policy.h"
#include "models/definition.h"
#include "models/draft/config.h"
#include "models/draft/head.h"
#include "models/image/pipeline_config.h"
#include "models/image/pipeline_files.h"
#include "models/lora/adapter_files.h"
#include "models/vision/tower_checkpoint.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxSmallFileBytes = uint64_t{256} << 20;

std::string some_of(const std::vector<std::string>& names) {
  constexpr size_t kShown = 12;
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kShown); ++i) {
    text += (i > 0 ? ", " : "") + printable(names[i]);
  }
  if (names.size() > kShown) text += fmt::format(" and {} more", names.size() - kShown);
  return text;
}

// A model is at its smallest with --weights q4, which a quantised file's own types overrule.
uint64_t least_memory(const ModelDescription& model) {
  return WeightPolicy(model.weights, WeightFormat::q4, *portable_pack()).bytes(model.weights);
}

class Fetcher {
 public:
  Fetcher(RemoteRepo& remote, const RepoCache& cache, const ModelId& id, const Listing& listing,
          Trust trust, ModelPreview* preview = nullptr)
      : remote_(remote),
        cache_(cache),
        id_(id),
        listing_(listing),
        trust_(trust),
        preview_(preview),
        snapshot_(cache.snapshot(listing.commit)) {}

  fs::path fetch(Need need) {
    if (need == Need::adapter) return fetch_adapter();
    if (id_.quant.empty() && listing_.has(kAdapterConfig) && !listing_.has(kConfigFile)) {
      fail("{} is a LoRA adapter. Name its model, and give the adapter with --lora.", id_.repo);
    }
    if (id_.quant.empty() && need == Need::weights && pipeline::is_among(has_file())) {
      fetch_pipeline();
      return root();
    }
    const std::vector<std::string> ggufs = gguf_models(listing_.files);
    const bool has_safetensors = listing_.has(kSafetensorsFile) || listing_.has(kSafetensorsIndex);
    if (!has_safetensors) {
      cache_.mark_absent(listing_.commit, kSafetensorsFile);
      cache_.mark_absent(listing_.commit, kSafetensorsIndex);
    }
    if (!id_.quant.empty() || (!has_safetensors && !ggufs.empty())) {
      const std::string name = choose_gguf(ggufs);
      return need == Need::weights ? fetch_gguf(name) : fetch_gguf_metadata(name);
    }
    if (need == Need::tokenizer) {
      fetch_tokenizer();
      fetch_optional();
    } else if (has_safetensors) {
      fetch_folder();
    } else if (listing_.has("params.json")) {
      fail("{} has params.json, and no {}. Use a copy in transformers' layout, or a GGUF file.",
           id_.repo, kSafetensorsFile);
    } else {
      fail(
          "{} has neither {} nor a GGUF file; other formats are not supported. Look for a "
          "converted copy.",
          id_.repo, kSafetensorsFile);
    }
    return root();
  }

 private:
  [[nodiscard]] fs::path root() const {
    return preview_ != nullptr ? preview_->folder() : snapshot_;
  }

  RemoteFile describe(std::string_view name) {
    if (!listing_.has(name)) {
      fail("{} has no {}, which the model needs. Look for a GGUF copy of it.", id_.repo,
           printable(name));
    }
    return remote_.describe(listing_.commit, std::string(name));
  }

  fs::path fetch_small(std::string_view name) {
    if (!fetched_.emplace(name).second) return snapshot_ / name;
    const RemoteFile file = describe(name);
    if (file.size > kMaxSmallFileBytes) {
      fail("{}: larger than the limit of {}.", display_name(file),
           format_bytes(kMaxSmallFileBytes));
    }
    download(remote_, cache_, listing_.commit, file, trust_);
    return snapshot_ / name;
  }

  JsonValue fetch_json(std::string_view name) {
    return JsonValue::parse(read_text_file(fetch_small(name), kMaxJsonBytes),
                            fmt::format("{}/{}", id_.repo, name));
  }

  fs::path fetch_adapter() {
    const std::vector<RemoteFile> files = describe_all(adapter_files_among(listing_.files, id_));
    if (files.empty()) {
      fail(
          "{} has neither {} nor just one GGUF file. Name a LoRA adapter, with any file after a "
          "colon.",
          id_.repo, kAdapterWeights);
    }
    check_disk(files);
    for (const RemoteFile& file : files) download(remote_, cache_, listing_.commit, file, trust_);
    return files.size() == 1 ? snapshot_ / files.front().name : snapshot_;
  }

  void fetch_tokenizer() {
    fetch_small(tokenizer_file([&](std::string_view name) { return listing_.has(name); }));
  }

  // Fetches the settings of an embedding model's dense stages, and returns their weights' names.
  std::vector<std::string> fetch_dense_settings() {
    std::vector<std::string> weights;
    if (!listing_.has(kModulesFile)) return weights;
    for (std::string& name : dense_stage_files(fetch_json(kModulesFile))) {
      if (name.ends_with(kConfigFile)) {
        fetch_small(name);
      } else {
        weights.push_back(std::move(name));
      }
    }
    return weights;
  }

  void fetch_optional() {
    if (listing_.has(kToolTemplateFile)) fetch_small(kToolTemplateFile);
    for (const std::string_view name : kOptionalFiles) fetch_if_there(name);
    if (!names_known_tower(snapshot_)) return;
    for (const std::string_view name : kProcessorFiles) fetch_if_there(name);
  }

  void fetch_if_there(std::string_view name) {
    if (listing_.has(name)) {
      fetch_small(name);
    } else {
      cache_.mark_absent(listing_.commit, name);
    }
  }

  void fetch_folder() {
    const JsonValue config = fetch_json(kConfigFile);
    // Reading the settings downloads the files that they need.
    const auto other_file = [this](std::string_view name) -> std::optional<JsonValue> {
      if (listing_.has(name)) return fetch_json(name);
      cache_.mark_absent(listing_.commit, name);
      return std::nullopt;
    };
    const std::optional<JsonValue> generation = other_file(kGenerationFile);
    // It uses its target's tokenizer.
    const bool is_draft = DraftConfig::is_in(config) || PredictionHead::is_assistant(config);
    std::optional<ModelDefinition> definition;
    if (!is_draft) {
      definition.emplace(config, other_file).read_quantizer_settings(other_file);
      const ModelDescription model = definition->describe();
      static_cast<void>(definition->generation_defaults(model, generation));  // It may be refused.
      if (!definition->has_quantizer_settings()) check_memory(least_memory(model));
    }

    // Only the index says which files count. Mistral's repositories hold every weight a second
    // time, in consolidated.safetensors.
    std::vector<std::string> names = fetch_dense_settings();
    if (listing_.has(kSafetensorsFile)) {
      names.emplace_back(kSafetensorsFile);
    } else {
      std::ranges::move(read_shard_names(fetch_small(kSafetensorsIndex)),
                        std::back_inserter(names));
    }
    const std::vector<RemoteFile> weights = describe_all(names);
    check_disk(weights);
    if (definition && definition->has_quantizer_settings()) check_quantized(*definition, weights);
    if (!is_draft) fetch_tokenizer();
    fetch_optional();
    // The weights come last, so that a snapshot with weights has everything else.
    fetch_safetensors(weights);
  }

  // Only its tensors say how many bits each matrix of a quantised model keeps.
  void check_quantized(ModelDefinition& definition, const std::vector<RemoteFile>& files) {
    if (preview_ != nullptr || bytes_lacking(files) == 0) return;
    std::vector<TensorList> lists;
    for (const RemoteFile& file : files) {
      const std::string start = read_safetensors_header(file);
      const std::string name = display_name(file);
      lists.push_back({name, parse_safetensors(std::as_bytes(std::span(start)), name, file.size)});
      const std::string folder = fs::path(file.name).parent_path();
      if (std::ranges::count(definition.stage_folders(), folder) == 0) continue;
      for (StoredTensor& tensor : lists.back().tensors) tensor.name.insert(0, folder + "/");
    }
    definition.set_tensors(std::move(lists));
    check_memory(least_memory(definition.describe()));
  }

  void fetch_safetensors(const std::vector<RemoteFile>& files) {
    for (const RemoteFile& file : files) {
      if (preview_ != nullptr) {
        preview_->add_header(file.name, read_safetensors_header(file), file.size);
      } else {
        download(remote_, cache_, listing_.commit, file, trust_);
      }
    }
    if (preview_ == nullptr) return;
    for (const std::string& name : fetched_) preview_->add_link(name, snapshot_ / name);
  }

  // The file starts with its header's size. Opening the model reports a size that is wrong.
  std::string read_safetensors_header(const RemoteFile& file) {
    constexpr uint64_t kUsualHeaderBytes = 64 << 10;
    std::string start;
    read_start(file, kUsualHeaderBytes, start);
    uint64_t size = 0;
    std::memcpy(&size, start.data(), std::min(start.size(), sizeof size));
    if (size <= kMaxJsonBytes) read_start(file, sizeof size + size, start);
    return start;
  }

  [[nodiscard]] pipeline::HasFile has_file() const {
    return [this](std::string_view name) { return listing_.has(name); };
  }

  // A diffusers repository often holds the same weights several times, in other types and formats.
  void fetch_pipeline() {
    const bool is_whole = listing_.has(pipeline::kIndex);
    if (is_whole) check_pipeline_index(fetch_json(pipeline::kIndex));
    const pipeline::Files files = pipeline::files_among(has_file(), id_.repo);
    for (const std::string& name : files.small) fetch_small(name);
    if (is_whole) read_pipeline_config(snapshot_, std::nullopt);
    const std::vector<RemoteFile> weights = describe_all(files.weights);
    uint64_t total = 0;
    for (const RemoteFile& file : weights) total += file.size;
    check_memory(total);
    check_disk(weights);
    fetch_safetensors(weights);
  }

  [[nodiscard]] std::string choose_gguf(const std::vector<std::string>& models) const {
    if (models.empty()) {
      fail("{} has no GGUF file. Leave out ':{}', and choose a format with --weights.", id_.repo,
           printable(id_.quant));
    }
    const std::vector<std::string> matches = matching_ggufs(models, id_);
    if (matches.size() != 1) {
      fail("{} has {} GGUF file for {}. After the colon, name the type or the file of one of: {}.",
           id_.repo, matches.empty() ? "no" : "more than one",
           id_.quant.empty() ? "a name without a type" : printable(id_.quant),
           some_of(matches.empty() ? models : matches));
    }
    if (id_.quant.empty()) log::info("using {} of {}", printable(matches.front()), id_.repo);
    return matches.front();
  }

  fs::path fetch_gguf(const std::string& name) {
    const std::vector<RemoteFile> parts = describe_all(gguf_part_names(name));
    const bool is_head = is_head_file(name);
    std::optional<std::string> projector =
        is_head ? std::nullopt : choose_projector(listing_.files, name);
    std::optional<std::string> head =
        is_head || preview_ != nullptr ? std::nullopt : choose_head(listing_.files, name);
    // These come first, so that a snapshot with the model has everything else.
    std::vector<RemoteFile> files = parts;
    for (const auto& extra : {head, projector}) {
      if (extra) files.insert(files.begin(), describe(*extra));
    }
    if (!is_head && (preview_ != nullptr || bytes_lacking(files) > 0)) {
      std::vector<GgufHeader> headers;
      for (const RemoteFile& part : parts) {
        std::string start;
        headers.push_back(read_until_parsed(part, start, parse_gguf_header));
        if (preview_ != nullptr) preview_->add_header(part.name, start, part.size);
      }
      const ModelDefinition definition(std::move(headers));
      const ModelDescription model = definition.describe();
      static_cast<void>(definition.generation_defaults(model, std::nullopt));
      check_memory(least_memory(model));
      const auto leave_out = [&](std::optional<std::string>& extra) {
        std::erase_if(files, [&](const RemoteFile& file) { return file.name == extra; });
        extra.reset();
      };
      if (!takes_projector(model.info.architecture)) leave_out(projector);
      if (model.head_kind == HeadKind::none) leave_out(head);
      check_disk(files);
    }
    if (!projector && !is_head) cache_.mark_absent(listing_.commit, kAnyProjector);
    if (preview_ != nullptr && projector) {
      std::string start;
      read_until_parsed(files.front(), start, parse_gguf_header);
      preview_->add_header(*projector, start, files.front().size);
    }
    if (preview_ != nullptr) return root() / name;
    for (const RemoteFile& file : files) download(remote_, cache_, listing_.commit, file, trust_);
    return snapshot_ / name;
  }

  fs::path fetch_gguf_metadata(const std::string& name) {
    std::string start;
    read_until_parsed(describe(name), start, parse_gguf_metadata);
    fs::path path = cache_.gguf_headers(listing_.commit) / name;
    write_atomically(path, start);
    return path;
  }

  // Extends `start` to the file's first `size` bytes, or to all of them.
  void read_start(const RemoteFile& file, uint64_t size, std::string& start) {
    remote_.read(file, start.size(), std::min(size, file.size),
                 [&](uint64_t position, std::string_view bytes) {
                   start.resize(position);
                   start += bytes;
                 });
  }

  // Reads more and more of a file into `start` until it parses. The parser's own limit ends the
  // loop.
  template <class Parsed>
  Parsed read_until_parsed(const RemoteFile& file, std::string& start,
                           std::optional<Parsed> (*parse)(std::span<const std::byte>,
                                                          const std::string&, uint64_t)) {
    for (uint64_t wanted = 1 << 20;; wanted *= 2) {
      read_start(file, wanted, start);
      if (auto parsed = parse(std::as_bytes(std::span(start)), display_name(file), file.size)) {
        return std::move(*parsed);
      }
    }
  }

  std::vector<RemoteFile> describe_all(const std::vector<std::string>& names) {
    std::vector<RemoteFile> files;
    files.reserve(names.size());
    for (const std::string& name : names) files.push_back(describe(name));
    return files;
  }

  [[nodiscard]] std::string display_name(const RemoteFile& file) const {
    return id_.repo + "/" + printable(file.name);
  }

  [[nodiscard]] uint64_t bytes_lacking(const std::vector<RemoteFile>& files) const {
    uint64_t bytes = 0;
    for (const RemoteFile& file : files) bytes += bytes_to_download(cache_, listing_.commit, file);
    return bytes;
  }

  void check_memory(uint64_t needed) const {
    const uint64_t memory = this_machine().memory_bytes;
    if (needed <= memory || preview_ != nullptr) return;
    fail("{} needs at least {} of memory, and this machine has {}. Choose a smaller model.",
         id_.repo, format_bytes(needed), format_bytes(memory));
  }

  void check_disk(const std::vector<RemoteFile>& files) const {
    fs::path folder = cache_.folder();
    std::error_code error;
    while (!fs::exists(folder, error) && folder.has_relative_path()) folder = folder.parent_path();
    const uint64_t available = fs::space(folder, error).available;
    const uint64_t needed = bytes_lacking(files);
    if (preview_ != nullptr) preview_->download_bytes = needed;
    if (error || needed <= available) return;
    const std::string shortage = fmt::format(
        "{} needs {} of disk space, and {} has {} free. Make room, or set HF_HOME to another disk.",
        id_.repo, format_bytes(needed), folder.string(), format_bytes(available));
    if (preview_ == nullptr) throw Error(shortage);
    preview_->disk_shortage = shortage;
  }

  RemoteRepo& remote_;
  const RepoCache& cache_;
  const ModelId& id_;
  const Listing& listing_;
  Trust trust_;
  ModelPreview* preview_;  // If this is set, it takes the headers, and no weights are fetched.
  fs::path snapshot_;
  std::set<std::string> fetched_;
};

}  // namespace

fs::path fetch_model(RemoteRepo& remote, const RepoCache& cache, const ModelId& id,
                     const Listing& listing, Need need, Trust trust) {
  return Fetcher(remote, cache, id, listing, trust).fetch(need);
}

fs::path fetch_preview(RemoteRepo& remote, const RepoCache& cache, const ModelId& id,
                       const Listing& listing, ModelPreview& preview) {
  return Fetcher(remote, cache, id, listing, Trust::size, &preview).fetch(Need::weights);
}

}  // namespace tandem::hub
