#include "worker/kinds/speech.h"

#include "api/audio/request.h"
#include "models/estimates.h"
#include "worker/kinds/queue_runner.h"
#include "worker/kinds/step_metrics.h"
#include "worker/worker_options.h"

namespace tandem::worker {
namespace {

class SpeechRunner final : public QueueRunner<speech::SpeechWorker, api::audio::SpeechBackend> {
 public:
  using QueueRunner::QueueRunner;

 private:
  void write_own_stats(JsonWriter& json) const override {
    json.key("audio_seconds").number(worker().stats().seconds);
  }

  void add_own_metrics(serving::MetricsPage& page) const override {
    const speech::SpeechStats stats = worker().stats();
    page.counter("tandem:audio_seconds_total", "The length of the recordings transcribed.",
                 static_cast<uint64_t>(stats.seconds));
    page.counter("tandem:audio_windows_total",
                 "Windows of sound transcribed, or skipped as silent.", stats.windows);
    page.counter("tandem:audio_cancellations_total", "Requests that were given up.",
                 stats.cancelled);
    page.counter("tandem:audio_shared_steps_total", "Steps with tokens of several requests.",
                 stats.shared_steps);
    add_step_counts(page, stats.steps);
  }
};

}  // namespace

bool is_speech_model(ModelFiles& files) { return files.checkpoint().speech().has_value(); }

OpenedModel open_speech_model(ModelFiles& files, const WorkerOptions& options,
                              api::ServedModel& model) {
  const Checkpoint& checkpoint = files.checkpoint();
  require_pack_fits(*options.pack, model.source, &checkpoint);
  speech::require_audio_decoder();
  if (!options.has_pool() && options.engine.max_model_len)
    fail<UsageError>("{} is a speech model, which takes no --max-model-len. Leave it out.",
                     model.source);
  model.speech =
      std::make_shared<speech::Vocabulary>(checkpoint, Tokenizer::load(files.path()), model.source);
  const speech::SpeechOptions own{options.engine.model, options.engine.eager};
  const uint64_t bytes = speech::estimate_memory(checkpoint, own, *options.pack);
  return {{.least = bytes},
          [&options, path = files.path(), own, bytes](const LoadContext& context) {
            context.require_memory(bytes);
            return std::make_unique<SpeechRunner>(
                context.model,
                context.loaders.speech(*Checkpoint::open(path), context.model->source, own),
                options.engine.max_queue, bytes);
          }};
}

}  // namespace tandem::worker
