#include "models/draft/head.h"

#include <algorithm>

#include "base/byte_size.h"
#include "base/files.h"
#include "base/hashing.h"
#include "base/mix.h"
#include "models/builder/placeholders.h"
#include "models/builder/weight_loader.h"
#include "models/draft/loaded_draft.h"
#include "models/text/gemma4.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kAssistantInGguf = "gemma4-assistant";

const Weight& output_of(const Graph& graph) {
  const auto is_product = [](const Node& node) { return node.kind == TANDEM_OP_LINEAR; };
  return *std::find_if(graph.nodes.rbegin(), graph.nodes.rend(), is_product)->weights[0];
}

}  // namespace

bool PredictionHead::is_assistant(const JsonValue& config) {
  const std::string type = config["model_type"].text();
  return type == "gemma4_assistant" || type == "gemma4_unified_assistant";
}

bool PredictionHead::is_at(const fs::path& path) {
  if (std::error_code gone; fs::is_directory(path, gone))
    return is_listed(path / "config.json") && is_assistant(JsonValue::read(path / "config.json"));
  if (path.extension() != ".gguf" || gguf_part_names(path.string()).size() > 1) return false;
  const GgufHeader header = WeightFiles().add_gguf(path);
  const auto has = [&](std::string_view part) {
    return std::ranges::any_of(header.tensors, [&](const StoredTensor& tensor) {
      return tensor.name.find(part) != std::string::npos;
    });
  };
  return header.metadata.string("general.architecture") == kAssistantInGguf ||
         (has(".nextn.eh_proj.") && !has("blk.0."));
}

std::shared_ptr<const PredictionHead> PredictionHead::within(const Checkpoint& target) {
  if (target.description().head_kind != HeadKind::layer) return nullptr;
  TensorMap tensors = target.definition().all_tensors();
  tensors.keep_below("language_model.", "mtp.");
  tensors.strip_prefix("model.");
  const int layer = target.info().layers;
  if (!tensors.has("mtp.fc.weight") &&
      !tensors.has(fmt::format("layers.{}.eh_proj.weight", layer)) &&
      !tensors.has(fmt::format("blk.{}.nextn.eh_proj.weight", layer))) {
    return nullptr;
  }
  const auto head = std::make_shared<PredictionHead>();
  head->files_ = target.files();
  head->definition_ = target.definition();
  head->check(target);
  return head;
}

std::shared_ptr<const PredictionHead> PredictionHead::open(const fs::path& path,
                                                           const Checkpoint& target) {
  const auto head = std::make_shared<PredictionHead>();
  if (std::error_code gone; fs::is_directory(path, gone)) {
    head->json_ = JsonValue::read(path / "config.json");
    head->tensors_ = head->files_.add_folder(path);
  } else {
    head->open_gguf(path);
  }
  if (target.description().head_kind !=
      (head->definition_ ? HeadKind::layer : HeadKind::assistant)) {
    fail("{} is no head for a {} model. Use the model that it was made for.", path.string(),
         target.info().architecture);
  }
  head->check(target);
  return head;
}

void PredictionHead::open_gguf(const fs::path& path) {
  GgufHeader header = files_.add_gguf(path);
  if (header.metadata.string("general.architecture") != kAssistantInGguf) {
    definition_.emplace(std::vector{std::move(header)});
    return;
  }
  // The converter counts all of its layers as ones for prediction.
  GgufMetadata::Values values = header.metadata.values();
  values.erase(fmt::format("{}.nextn_predict_layers", kAssistantInGguf));
  gguf_ = {header.metadata.file_name(), std::move(values)};
  tensors_.push_back({gguf_.file_name(), std::move(header.tensors)});
}

void PredictionHead::check(const Checkpoint& target) {
  Placeholders placeholders;
  const RecordedModel model = target.definition().record(placeholders);
  const HeadTarget borrowed{&embedding_of(model.graph), &output_of(model.graph), &model.graph,
                            model.info};
  weights_ = record(placeholders, {.target_state = &model.state, .head_target = &borrowed}).weights;
}

RecordedModel PredictionHead::record(WeightSource& source, const RecordOptions& options) const {
  if (definition_) {
    RecordedModel head = definition_->record(source, options);
    for (Node& node : head.graph.nodes) {
      if (node.kind == TANDEM_OP_ATTENTION || node.kind == TANDEM_OP_ENTRY_ATTENTION)
        node.flags |= TANDEM_SKIP_FIRST;
    }
    return head;
  }
  Config config = json_ ? Config(*json_, (*json_)["text_config"]) : Config(gguf_, kAssistantInGguf);
  TensorMap tensors(tensors_, config.file_name());
  tensors.strip_prefix("model.");
  ModelBuilder m(std::move(config), std::move(tensors), source, options);
  Graph graph = record_gemma4_assistant(m);
  return {std::move(m.description()), std::move(graph), std::nullopt, {}};
}

LoadedHead::LoadedHead(const PredictionHead& head, const Checkpoint& target_file,
                       const Model& target, const ModelOptions& options, const Device& device)
    : store_(device.packs, *device.pool), shares_cache_(head.shares_cache()) {
  const Pack& pack = *device.packs.front();
  const WeightPolicy policy = head.weight_policy(options.weights, pack);
  const WeightPolicy target_policy = target_file.weight_policy(options.weights, pack);
  const HeadTarget borrowed{borrow_whole(&embedding_of(target.graph()), store_, target_policy,
                                         [&] { return target_file.read("token_embd.weight"); }),
                            borrow_whole(&output_of(target.graph()), store_, target_policy,
                                         [&] { return target_file.read_output_matrix(); }),
                            &target.graph(), target.info()};
  WeightLoader loader(head.files(), policy, store_);
  RecordedModel recorded = head.record(loader, {.kv = draft_kv_type(options),
                                                .target_state = &target.state_layout(),
                                                .context = options.context,
                                                .head_target = &borrowed});
  state_ = std::move(recorded.state);
  graph_ = std::move(recorded.graph);
  // Its keys and values depend on no expert.
  for (const WeightSpec& weight : recorded.weights) {
    if (weight.experts == 0)
      content_hash_ = mix(content_hash_ ^ content_checksum(head.files().read(weight.place)));
  }
}

std::string LoadedHead::describe() const {
  return fmt::format("{}, {}", shares_cache_ ? "an assistant" : "a prediction head",
                     format_bytes(weight_bytes()));
}

}  // namespace tandem
