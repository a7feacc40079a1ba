#include "cli/model_report.h"

#include <algorithm>
#include <ranges>

#include "api/embeddings/pair_template.h"
#include "base/byte_size.h"
#include "engine/expert_plan.h"
#include "engine/kv_cache/cache_group_state.h"
#include "engine/scheduler/step_plan.h"
#include "hub/model_id.h"
#include "hub/resolve.h"
#include "models/draft/checkpoint.h"
#include "models/estimates.h"
#include "models/image/pipeline_files.h"
#include "speech/audio_file.h"
#include "speech/vocabulary.h"
#include "text/chat_template.h"
#include "text/tokenizer/spelling.h"
#include "text/tool_formats/tool_format.h"

namespace tandem::cli {
namespace {

class Reporter {
 public:
  Reporter(const std::string& name, EngineOptions options, const EngineHost& host,
           ModelReport& report)
      : name_(name),
        options_(std::move(options)),
        device_(host.device()),
        pack_(*device_.packs.front()),
        budget_(host.memory_left()),
        report_(report) {}

  // Fills in the report as far as the model's first fault, which it throws.
  void read(const std::filesystem::path& path) {
    if (path.extension() == ".gguf") report_.file = path.filename();
    if (pipeline::is_at(path)) {
      read_image_model(path);
      return;
    }
    if (DraftCheckpoint::is_at(path))
      fail("{} is a draft, and does not run by itself. Give it to --draft.", name_);
    const std::unique_ptr<const Checkpoint> checkpoint = Checkpoint::open(path);
    report_.architecture = checkpoint->info().architecture;
    report_.parameters = parameter_count(checkpoint->description());
    report_.weight_format = checkpoint->weight_policy(options_.model.weights, pack_).describe();
    const std::shared_ptr<const Tokenizer> tokenizer = Tokenizer::load(path);
    if (checkpoint->speech()) {
      size_speech_model(*checkpoint, tokenizer);
      return;
    }
    if (checkpoint->encoder()) {
      api::embeddings::find_pair_template(*checkpoint->encoder(), tokenizer, name_);
      size_encoder(*checkpoint);
    } else {
      read_capabilities(tokenizer);
      options_.sight = vision::find_sight(*checkpoint, path, tokenizer.get(), {}, pack_);
      if (options_.sight.tower) report_.capabilities.emplace_back("vision");
      size_language_model(*checkpoint);
    }
    require_pack_fits(pack_, name_, checkpoint.get());
    // With experts on disk, the speed is the disk's.
    if (pack_.on_cpu() && report_.from_disk.empty())
      report_.speed = bench::estimate_speed(*checkpoint, options_.model, device_);
  }

 private:
  void read_image_model(const std::filesystem::path& path) {
    report_.capabilities = {"image"};
    const auto model = diffusion::ImageModel::open(path, {});
    uint64_t weights = 0;
    const PipelineConfig& config = model->config();
    for (const auto& folder : {path / "text_encoder", path / "unet", config.autoencoder_folder}) {
      std::error_code error;
      const uint64_t size = std::filesystem::file_size(pipeline::weights_in(folder), error);
      if (error) fail("{} has no weights. Download the model again.", folder.string());
      weights += size;
    }
    report_.memory = {weights, 0, diffusion::estimate_memory(*model) - weights};
    require_pack_fits(pack_, name_, nullptr);
    require_memory(report_.memory->total(), "Choose a smaller model.");
  }

  void read_capabilities(const std::shared_ptr<const Tokenizer>& tokenizer) {
    report_.capabilities = {"completion"};
    const std::optional<ChatTemplate> chat_template = ChatTemplate::of_model(tokenizer, name_);
    for (const std::string_view feature : api::text_features(*tokenizer, chat_template))
      report_.capabilities.emplace_back(feature);
    if (chat_template && chat_template->markup().template_has_tools)
      report_.tool_format = chat_template->markup().tools->name;
  }

  void size_speech_model(const Checkpoint& checkpoint,
                         const std::shared_ptr<const Tokenizer>& tokenizer) {
    report_.capabilities = {"transcription"};
    if (speech::Vocabulary(checkpoint, tokenizer, name_).is_multilingual)
      report_.capabilities.emplace_back("translation");
    const uint64_t weights = estimate_weight_bytes(checkpoint, options_.model.weights, pack_);
    report_.memory = {weights, 0,
                      speech::estimate_memory(checkpoint, {options_.model}, pack_) - weights};
    require_pack_fits(pack_, name_, &checkpoint);
    speech::require_audio_decoder();
    require_memory(report_.memory->total(), "Try --weights q4, or a smaller model.");
  }

  void size_encoder(const Checkpoint& checkpoint) {
    report_.capabilities = {checkpoint.encoder()->ranks ? "rerank" : "embedding"};
    const retrieval::EncoderOptions options{options_.model.weights, options_.max_model_len, false};
    const int tokens = retrieval::longest_passage(checkpoint, options, name_);
    const int rows = std::max(retrieval::Encoder::kUsualRows, tokens);
    report_.memory = {estimate_weight_bytes(checkpoint, options.weights, pack_), 0,
                      estimate_activation_bytes(checkpoint, rows)};
    const bool fits = report_.memory->total() <= budget_;
    const int trained = checkpoint.info().context_length;
    const uint64_t at_most =
        report_.memory->weights + estimate_activation_bytes(checkpoint, std::max(rows, trained));
    report_.context = {tokens, trained, at_most <= budget_ ? trained : fits ? tokens : 0};
    require_memory(report_.memory->total(), "Try --weights q4, or a smaller model.");
  }

  // As in the engine, the activations come out of the memory that the budget leaves free.
  void size_language_model(const Checkpoint& checkpoint) {
    const int trained = checkpoint.info().context_length;
    if (options_.max_model_len > trained) {
      fail("--max-model-len is {}; for {} it must be from 2 to {}.", *options_.max_model_len, name_,
           trained);
    }
    const std::optional<ExpertPlan> plan = plan_experts(checkpoint, options_, pack_, budget_);
    if (plan) report_.from_disk = plan->describe();
    const uint64_t weights = plan
                                 ? plan->weight_bytes
                                 : estimate_weight_bytes(checkpoint, options_.model.weights, pack_);
    const uint64_t room = plan ? weights + plan->kv_memory : budget_;
    const StateLayout state = state_layout_of(checkpoint, kv_type(options_.model, pack_));
    const auto kv_bytes = [&](int tokens) -> uint64_t {
      return pages_to_run(state.groups(), tokens, kStepRows) * state.page_bytes();
    };
    const auto lengths = std::views::iota(1, pages_for(trained) + 1);
    const auto too_long = std::ranges::partition_point(
        lengths, [&](int pages) { return weights + kv_bytes(pages * kPagePositions) <= room; });
    const int most =
        std::min(static_cast<int>(too_long - lengths.begin()) * kPagePositions, trained);
    const auto tokens = static_cast<int>(options_.max_model_len.value_or(
        std::min(most > 0 ? most : trained, checkpoint.usual_context())));
    report_.context = {tokens, trained, most};
    report_.memory = {
        weights, kv_bytes(tokens),
        plan ? plan->working_bytes : estimate_activation_bytes(checkpoint, kStepRows)};
    if (most == 0) {
      require_memory(least_budget_for_experts(checkpoint, options_, pack_)
                         .value_or(weights + kv_bytes(kPagePositions)),
                     "Try --weights q4, a smaller GGUF file or a smaller model.");
    }
    require_memory(weights + kv_bytes(tokens), fmt::format("Lower --max-model-len to {}.", most));
  }

  void require_memory(uint64_t bytes, std::string_view cure) const {
    if (bytes <= budget_) return;
    fail("{} needs at least {} of memory, and there is {} to use. {}", name_,
         format_enough_bytes(bytes), format_bytes(budget_), cure);
  }

  const std::string& name_;
  EngineOptions options_;
  const Device& device_;
  const Pack& pack_;
  uint64_t budget_;
  ModelReport& report_;
};

}  // namespace

ModelReport report_on(const std::string& model, const EngineOptions& options,
                      const EngineHost& host) {
  ModelReport report;
  ModelPreview preview;
  try {
    const std::filesystem::path path = preview_model(model, preview);
    report.download_bytes = preview.download_bytes;
    Reporter(model, options, host, report).read(path);
    report.refusal = preview.disk_shortage;
  } catch (const UnreachableModel&) {
    throw;
  } catch (const Error& error) {
    report.refusal = error.what();
    // The user knows the files by the repository's name.
    if (!preview.folder().empty()) {
      report.refusal = replace_all(report.refusal, preview.folder().string(),
                                   hub::ModelId::parse(hub_name(model))->repo);
    }
  }
  return report;
}

}  // namespace tandem::cli
