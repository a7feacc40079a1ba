#include "models/vision/tower_checkpoint.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/files.h"
#include "models/fingerprint.h"
#include "runtime/exec/arena.h"

namespace tandem {
namespace {

struct TowerKind {
  std::string_view model_type;    // config.json's name for the whole model.
  std::string_view projector;     // An mmproj file's name for the tower.
  std::string_view architecture;  // GGUF's name for the language model.
  void (*record)(TowerBuilder&);
};

constexpr TowerKind kTowerKinds[]{
    {"idefics3", "idefics3", "llama", record_idefics3_tower},
    {"smolvlm", "idefics3", "llama", record_idefics3_tower},
    {"qwen2_5_vl", "qwen2.5vl_merger", "qwen2vl", record_qwen25_tower},
    {"qwen3_vl", "qwen3vl_merger", "qwen3vl", record_qwen3_tower},
    {"qwen3_vl_moe", "qwen3vl_merger", "qwen3vlmoe", record_qwen3_tower},
    {"qwen3_5", "qwen3vl_merger", "qwen35", record_qwen3_tower},
    {"qwen3_5_moe", "qwen3vl_merger", "qwen35moe", record_qwen3_tower},
    {"gemma3", "gemma3", "gemma3", record_gemma3_tower},
    {"gemma4", "gemma4v", "gemma4", record_gemma4_tower},
    {"gemma4_unified", "gemma4uv", "gemma4", record_gemma4_unified_tower},
};

const TowerKind* kind_in(const JsonValue& config) {
  const auto* kind =
      std::ranges::find(kTowerKinds, config["model_type"].text(), &TowerKind::model_type);
  return kind != std::end(kTowerKinds) && config["vision_config"].is_object() ? kind : nullptr;
}

// Newer files nest the image processor's settings in the whole processor's.
std::optional<JsonValue> read_processor(const std::filesystem::path& folder) {
  const auto [nested, alone, chat_template] = kProcessorFiles;
  if (is_listed(folder / nested)) {
    JsonValue settings = JsonValue::read(folder / nested)["image_processor"];
    if (settings.is_set()) return settings;
  }
  return is_listed(folder / alone) ? std::optional(JsonValue::read(folder / alone)) : std::nullopt;
}

int64_t most_tile_tokens(const ImageRules& rules) {
  const int64_t side = rules.tile_side;
  return (side > 0 ? side * side : rules.most_pixels) / rules.token_side / rules.token_side;
}

}  // namespace

bool has_known_tower(const JsonValue& config) { return kind_in(config) != nullptr; }

bool takes_projector(std::string_view architecture) {
  return std::ranges::count(kTowerKinds, architecture, &TowerKind::architecture) > 0;
}

bool usually_has_projector(std::string_view architecture) {
  return architecture != "llama" && takes_projector(architecture);
}

TowerCheckpoint::TowerCheckpoint(const Checkpoint& text, const std::filesystem::path& path,
                                 const TowerOptions& options) {
  text_.info = text.info();
  text_.image_input = text.description().image_input;
  if (options.projector) {
    open_projector(*options.projector);
  } else {
    definition_ = text.definition();
    record_ = kind_in(*definition_->json())->record;
    processor_ = read_processor(path).value_or(processor_);
    files_ = text.files();
  }
  Placeholders placeholders;
  RecordedTower tower = record(placeholders, TANDEM_F16);
  weights_ = std::move(tower.weights);
  fit_rules(tower.config, options.most_tokens);
}

void TowerCheckpoint::open_projector(const std::filesystem::path& path) {
  GgufHeader header = files_.add_gguf(path);
  metadata_ = std::move(header.metadata);
  tensors_.push_back({metadata_.file_name(), std::move(header.tensors)});
  std::optional<std::string> type = metadata_.string("clip.vision.projector_type");
  if (!type) type = metadata_.string("clip.projector_type");
  if (!type) fail("{} holds no vision tower. Give the model's mmproj file.", path.string());
  if (std::ranges::count(kTowerKinds, *type, &TowerKind::projector) == 0) {
    fail(
        "{}: a vision tower of the type '{}' is not supported. Use SmolVLM, Qwen2.5-VL, Qwen3-VL, "
        "Qwen3.5, Gemma 3 or Gemma 4.",
        path.string(), printable(*type));
  }
  const auto* kind = std::ranges::find_if(kTowerKinds, [&](const TowerKind& each) {
    return each.projector == type && each.architecture == text_.info.architecture;
  });
  const int64_t width = metadata_.integer("clip.vision.projection_dim").value_or(0);
  // Early files have 0.
  if (kind == std::end(kTowerKinds) || (width != 0 && width != text_.info.hidden_size)) {
    fail(
        "{} is for another model than this {} of width {}. Give the mmproj file that came with it.",
        path.string(), text_.info.architecture, text_.info.hidden_size);
  }
  record_ = kind->record;
}

void TowerCheckpoint::fit_rules(const TowerConfig& tower, std::optional<int> most_tokens) {
  rules_ = tower.rules;
  if (most_tokens) rules_.set_most_tokens(*most_tokens);
  const int limit =
      std::min(tower.token_limit, input().sees_ahead ? kMostTokensSeenAtOnce : INT_MAX);
  if (most_tile_tokens(rules_) <= limit) return;
  if (rules_.tile_side > 0 || limit < 1) {
    fail(
        "the vision tower gives an image {} tokens, and at most {} are supported. Use the model's "
        "published settings.",
        most_tile_tokens(rules_), limit);
  }
  rules_.set_most_tokens(limit);
}

RecordedTower TowerCheckpoint::record(WeightSource& source, tandem_type kv) const {
  const JsonValue* json = definition_ ? &*definition_->json() : nullptr;
  TensorMap tensors =
      definition_ ? definition_->all_tensors() : TensorMap(tensors_, metadata_.file_name());
  tensors.defer_faults();
  tensors.strip_prefix("model.");
  TowerBuilder m(
      json != nullptr ? Config(*json, (*json)["vision_config"]) : Config(metadata_, "clip.vision"),
      std::move(tensors), source, kv, processor_, text_);
  record_(m);
  m.tensors().check_claims();
  if (!definition_) {
    for (const char* sound : {"a.", "mm.a."}) m.tensors().skip_prefix(sound);
    m.tensors().refuse_unclaimed("a vision tower of its type");
  }
  Graph projector = m.finish_graph();
  if (projector.values[projector.result(Capability::hidden_states)].width != token_width()) {
    fail(
        "{}: the vision tower feeds another number of layers than the model has for it. Use the "
        "files that came together.",
        m.config().file_name());
  }
  ModelDescription& model = m.description();
  model.state.place_groups();
  return {m.tower, std::move(model.weights), std::move(model.state), std::move(m.stages.front()),
          std::move(projector)};
}

WeightPolicy TowerCheckpoint::weight_policy(std::optional<WeightFormat> format,
                                            const Pack& pack) const {
  return {weights_, format == WeightFormat::q4 ? WeightFormat::q8 : format, pack};
}

uint64_t TowerCheckpoint::estimate_bytes(std::optional<WeightFormat> format,
                                         const Pack& pack) const {
  Placeholders placeholders;
  const RecordedTower tower = record(placeholders, TANDEM_F32);
  const auto tokens = static_cast<int>(most_tile_tokens(rules_));
  const int patches = tokens * tower.config.merge * tower.config.merge;
  // The host holds a copy of the inputs, and of the results.
  const auto working = [](const Graph& graph, int rows) {
    const Program program = fuse(lower(graph, graph.result(Capability::hidden_states)));
    int64_t bytes = place_by_lifetime(program, rows).bytes;
    for (const ValueId value : program.exposed()) bytes += program.values[value].bytes(rows);
    return bytes;
  };
  return weight_policy(format, pack).bytes(weights_) + working(tower.body, patches) +
         working(tower.projector, tokens) + pages_for(patches) * tower.state.page_bytes();
}

Digest TowerCheckpoint::fingerprint(std::optional<WeightFormat> format, tandem_type kv,
                                    const Device& device) const {
  Placeholders placeholders;
  const RecordedTower tower = record(placeholders, kv);
  const TowerConfig& c = tower.config;
  const std::string host = fmt::format(
      "{} {} {} {} {} {} {} {} {} {} {} {} {}", static_cast<int>(rules_.filter), c.patch_side,
      c.merge, c.frames, c.channels_last, c.rescale, c.mean, c.deviation, c.positions.grid_side,
      c.positions.step, c.window, c.pool_scale, std::array{input().on_grid, input().sees_ahead});
  return sha256({bytes_of(host), bytes_of(identify_graph(tower.body, placeholders)),
                 bytes_of(identify_graph(tower.projector, placeholders)),
                 bytes_of(identify_weights(weights_, weight_policy(format, *device.packs.front()),
                                           files_, *device.pool))});
}

}  // namespace tandem
