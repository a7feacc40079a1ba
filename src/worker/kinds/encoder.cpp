#include "worker/kinds/encoder.h"

#include "api/embeddings/pair_template.h"
#include "api/embeddings/routes.h"
#include "base/log.h"
#include "models/estimates.h"
#include "worker/kinds/queue_runner.h"
#include "worker/kinds/step_metrics.h"
#include "worker/worker_options.h"

namespace tandem::worker {
namespace {

class EncoderRunner final
    : public QueueRunner<retrieval::EncoderWorker, api::embeddings::EncoderBackend> {
 public:
  using QueueRunner::QueueRunner;

 private:
  void write_own_stats(JsonWriter& json) const override {
    json.key("prompt_tokens").integer(static_cast<int64_t>(worker().stats().tokens));
  }

  void add_own_metrics(serving::MetricsPage& page) const override {
    const retrieval::EncoderStats stats = worker().stats();
    page.counter("vllm:prompt_tokens_total", "Tokens read.", stats.tokens);
    page.counter("tandem:encoded_texts_total", "Texts embedded, or pairs ranked.", stats.passages);
    page.counter("tandem:encoder_cancellations_total", "Requests that were given up.",
                 stats.cancelled);
    page.counter("tandem:encoder_shared_steps_total", "Steps with texts of several requests.",
                 stats.shared_steps);
    add_step_counts(page, stats.steps);
  }
};

}  // namespace

retrieval::EncoderOptions encoder_options(const EngineOptions& options) {
  return {options.model.weights, options.max_model_len, options.eager};
}

bool is_encoder(ModelFiles& files) { return files.checkpoint().encoder().has_value(); }

bool is_reranker(ModelFiles& files) {
  const auto& encoder = files.checkpoint().encoder();
  return encoder && encoder->ranks;
}

OpenedModel open_encoder(ModelFiles& files, const WorkerOptions& options, api::ServedModel& model) {
  const Checkpoint& checkpoint = files.checkpoint();
  require_pack_fits(*options.pack, model.source, &checkpoint);
  retrieval::EncoderOptions encoder = encoder_options(options.engine);
  if (options.has_pool() &&
      options.engine.max_model_len >= retrieval::longest_passage(checkpoint, {}, "")) {
    encoder.max_model_len.reset();  // In a pool the flag only lowers limits.
  }
  model.encoder = checkpoint.encoder().value_or(EncoderConfig());
  model.tokenizer = Tokenizer::load(files.path());
  model.context_length = retrieval::longest_passage(checkpoint, encoder, model.source);
  if (!model.encoder.ranks) model.dimensions = model.encoder.dimensions;
  model.chat_template =
      api::embeddings::find_pair_template(model.encoder, model.tokenizer, model.source);
  if (model.encoder.pooling_is_assumed)
    log::warn("{} does not say how to pool its tokens, so their mean is taken.", model.source);

  const uint64_t bytes = retrieval::estimate_memory(checkpoint, encoder);
  return {{.least = bytes},
          [&options, path = files.path(), encoder, bytes](const LoadContext& context) {
            context.require_memory(bytes);
            return std::make_unique<EncoderRunner>(
                context.model,
                context.loaders.encoder(*Checkpoint::open(path), context.model->source, encoder),
                options.engine.max_queue, bytes);
          }};
}

}  // namespace tandem::worker
