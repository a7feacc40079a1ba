#include "worker/kinds/text_runner.h"

#include <algorithm>
#include <utility>

#include "base/byte_size.h"
#include "base/log.h"
#include "engine/speculative/draft_learner.h"
#include "hub/resolve.h"
#include "worker/kinds/step_metrics.h"
#include "worker/worker_options.h"

namespace tandem::worker {
namespace {

class AdaptedGenerator final : public Generator {
 public:
  AdaptedGenerator(Engine& engine, std::shared_ptr<const Adapter> adapter)
      : engine_(engine), adapter_(std::move(adapter)) {}

  std::unique_ptr<Generation> start(std::vector<GenerationRequest> requests,
                                    std::function<void()> wake) override {
    for (GenerationRequest& request : requests) request.adapter = adapter_;
    return engine_.start(std::move(requests), std::move(wake));
  }

 private:
  Engine& engine_;
  std::shared_ptr<const Adapter> adapter_;
};

void add_kv_cache_metrics(serving::MetricsPage& page, const SchedulerStats& stats) {
  page.gauge("vllm:kv_cache_usage_perc", "The share of pages that sequences hold, from 0 to 1.",
             static_cast<double>(stats.held_pages) / std::max(stats.pages, 1));
  page.gauge("vllm:cache_config_info", "The pool's shape, in the labels.", 1,
             {{"block_size", std::to_string(TANDEM_PAGE_POSITIONS)},
              {"num_gpu_blocks", std::to_string(stats.pages)},
              {"enable_prefix_caching", "True"}});
  page.counter("vllm:num_preemptions_total", "Times that a sequence gave up its pages to others.",
               stats.preemptions);
  page.counter("tandem:computed_tokens_total", "Tokens that went through the model.",
               stats.computed_tokens);
  const int free_pages = stats.pages - stats.held_pages - stats.cached_pages;
  for (const auto& [state, pages] : {std::pair{"held", stats.held_pages},
                                     {"cached", stats.cached_pages},
                                     {"free", free_pages}}) {
    page.gauge("tandem:kv_pages", "Pages of keys and values.", pages, {{"state", state}});
  }
}

void add_token_metrics(serving::MetricsPage& page, const EngineStats& stats) {
  page.counter("vllm:prompt_tokens_total", "Prompt tokens, cached or not.", stats.prompt_tokens);
  page.counter("vllm:generation_tokens_total", "Tokens drawn.", stats.output_tokens);
  page.counter("vllm:prefix_cache_queries_total", "Prompt tokens looked up in the prefix cache.",
               stats.prompt_tokens);
  page.counter("vllm:prefix_cache_hits_total", "Prompt tokens found in memory or on disk.",
               stats.cached_tokens);
  page.counter("tandem:adapted_tokens_total", "Tokens computed with a LoRA adapter.",
               stats.adapted_tokens);
  page.counter("tandem:skipped_keys_total",
               "Positions that sparse attention left out, in all its layers.", stats.skipped_keys);
  page.counter("tandem:expert_hits_total",
               "Experts that a step found in memory, while not all fit.", stats.expert_hits);
  page.counter("tandem:expert_misses_total", "Experts that a step read from disk.",
               stats.expert_misses);
  add_step_counts(page, {.eager = stats.eager_steps, .replayed = stats.replayed_steps});
}

void add_draft_metrics(serving::MetricsPage& page, const DraftStats& stats) {
  page.counter("vllm:spec_decode_num_drafts_total",
               "Times that a sequence had draft tokens checked.", stats.steps);
  page.counter("vllm:spec_decode_num_draft_tokens_total", "Draft tokens checked.",
               DraftStats::total(stats.checked));
  page.counter("vllm:spec_decode_num_accepted_tokens_total", "Draft tokens accepted.",
               DraftStats::total(stats.accepted));
  page.counter("tandem:spec_decode_accepted_branches_total",
               "Accepted draft tokens that were beside their chain.", stats.accepted_branches);
  for (int position = 0; position < kMostDraftTokens; ++position) {
    page.counter("vllm:spec_decode_num_accepted_tokens_per_pos_total",
                 "Draft tokens accepted, by their position.", stats.accepted[position],
                 {{"position", std::to_string(position)}});
  }
}

void add_image_metrics(serving::MetricsPage& page, const EngineStats& stats,
                       const api::ImageSettings& images) {
  page.counter("tandem:images_checked_total", "New images that were decoded to check them.",
               images.checker->decoded());
  page.counter("tandem:images_encoded_total", "Images that went through the vision tower.",
               stats.encoded_images);
  page.counter("tandem:image_tiles_encoded_total", "The tiles of those images.",
               stats.encoded_tiles);
  page.gauge("tandem:vision_tower_bytes", "The tower's weights, which the first image loads.",
             static_cast<double>(stats.tower_bytes));
}

void add_disk_metrics(serving::MetricsPage& page, const DiskStats& stats) {
  page.gauge("tandem:disk_cache_bytes", "The size of the pages in --cache-dir.",
             static_cast<double>(stats.bytes));
  page.counter("tandem:disk_cache_pages_read_total", "Pages read from disk.", stats.pages_read);
  page.counter("tandem:disk_cache_pages_written_total", "Pages written to disk.",
               stats.pages_written);
  page.counter("tandem:disk_cache_read_failures_total", "Pages that were damaged or missing.",
               stats.read_failures);
  page.counter("tandem:disk_cache_write_failures_total",
               "Pages that the disk refused or was too slow for.", stats.write_failures);
}

}  // namespace

TextRunner::TextRunner(api::ServedModel model, std::unique_ptr<Engine> engine,
                       const Metrics& metrics)
    : engine_(std::move(engine)), metrics_(metrics) {
  model.context_length = engine_->context_length();
  model.fingerprint = engine_->fingerprint();
  const vision::Sight& sight = engine_->sight();
  model.images.rules = sight.tower ? std::optional(sight.tower->rules()) : std::nullopt;
  if (!sight.lack.empty()) model.images.lack = sight.lack;
  backend_.model = std::make_shared<api::ServedModel>(std::move(model));
  backend_.make_generator = [this](const serving::RequestContext& client) {
    if (std::shared_ptr<Generator> other = divert_ ? divert_(client) : nullptr) return other;
    // The pointer owns nothing, since the request's lease keeps the engine.
    return std::shared_ptr<Generator>(std::shared_ptr<void>(), engine_.get());
  };
}

api::ModelLease TextRunner::adapted(const NamedAdapter& named) const {
  const std::filesystem::path path = resolve_model(named.source, Need::adapter);
  std::shared_ptr<const Adapter> adapter;
  ModelStamp({path}).guard([&] { adapter = engine_->load_adapter(path); });
  log::info("loaded the adapter {}: {}", printable(named.name), format_bytes(adapter->bytes()));
  auto model = std::make_shared<api::ServedModel>(*backend_.model);
  model->parent = model->names.front();
  model->names = {named.name};
  model->source = named.source;
  model->fingerprint = adapter->applied_to(model->fingerprint);
  auto backend = std::make_shared<api::TextBackend>();
  backend->model = std::move(model);
  backend->make_generator = [generator = std::make_shared<AdaptedGenerator>(*engine_, adapter)](
                                const serving::RequestContext& /*client*/) { return generator; };
  return backend;
}

RequestCounts TextRunner::requests() const {
  const SchedulerStats stats = engine_->stats().scheduler;
  return {stats.running, stats.waiting};
}

void TextRunner::write_own_stats(JsonWriter& json) const {
  const EngineStats stats = engine_->stats();
  json.key("kv_usage")
      .number(static_cast<double>(stats.scheduler.held_pages) / std::max(stats.scheduler.pages, 1));
  for (const auto& [name, count] : {std::pair{"prompt_tokens", stats.prompt_tokens},
                                    {"cached_tokens", stats.cached_tokens},
                                    {"output_tokens", stats.output_tokens},
                                    {"guessed_tokens", DraftStats::total(stats.draft.checked)},
                                    {"accepted_tokens", DraftStats::total(stats.draft.accepted)}}) {
    json.key(name).integer(static_cast<int64_t>(count));
  }
  metrics_.write_latencies(json);
  if (const DraftLearner* learner = engine_->learner())
    json.key("learning").raw(learner->describe());
}

void TextRunner::add_own_metrics(serving::MetricsPage& page) const {
  const EngineStats stats = engine_->stats();
  add_kv_cache_metrics(page, stats.scheduler);
  add_token_metrics(page, stats);
  add_draft_metrics(page, stats.draft);
  add_disk_metrics(page, stats.disk);
  if (const api::ImageSettings& images = backend_.model->images; images.rules)
    add_image_metrics(page, stats, images);
}

}  // namespace tandem::worker
