#include "worker/kinds/model_kind.h"

#include <algorithm>

#include "api/audio/routes.h"
#include "api/embeddings/routes.h"
#include "api/images/routes.h"
#include "base/byte_size.h"
#include "worker/kinds/encoder.h"
#include "worker/kinds/image.h"
#include "worker/kinds/speech.h"
#include "worker/kinds/text.h"
#include "worker/worker_options.h"

namespace tandem::worker {
namespace {

// The first row that recognizes a model is its kind.
constexpr ModelKind kModelKinds[]{
    {&api::images::kImageModel, {.images = true}, is_image_model, open_image_model},
    {&api::audio::kSpeechModel, {.text = true}, is_speech_model, open_speech_model},
    {&api::embeddings::kRerankModel, {.text = true}, is_reranker, open_encoder},
    {&api::embeddings::kEmbeddingModel, {.text = true}, is_encoder, open_encoder},
    {&api::kTextModel,
     {.text = true, .generation = true},
     [](ModelFiles& /*files*/) { return true; },
     open_text_model},
};

}  // namespace

const Checkpoint& ModelFiles::checkpoint() {
  if (!checkpoint_) checkpoint_ = Checkpoint::open(path_);
  return *checkpoint_;
}

api::ModelFacts ModelFiles::facts(std::optional<int64_t> most_context) const {
  api::ModelFacts facts;
  facts.file_bytes = stamp_.bytes();
  if (!checkpoint_) return facts;
  facts.architecture = checkpoint_->info().architecture;
  facts.parameters = parameter_count(checkpoint_->description());
  facts.is_gguf = !checkpoint_->definition().json();
  facts.usual_context = static_cast<int>(std::min<int64_t>(
      most_context.value_or(checkpoint_->usual_context()), checkpoint_->info().context_length));
  return facts;
}

void LoadContext::require_memory(uint64_t bytes) const {
  if (bytes <= budget) return;
  fail(
      "{} needs {}, and there is {} of memory to use. Choose a smaller model, or raise "
      "--memory-budget.",
      model->source, format_bytes(bytes), format_bytes(budget));
}

std::span<const ModelKind> model_kinds() { return kModelKinds; }

const ModelKind& find_kind(ModelFiles& files, const WorkerOptions& options) {
  const ModelKind& kind = *std::ranges::find_if(
      options.kinds, [&](const ModelKind& each) { return each.recognizes(files); });
  if (options.has_pool()) return kind;
  for (const auto& [is_taken, flag] : {std::pair{kind.takes.text, &options.text_flag},
                                       {kind.takes.images, &options.image_flag},
                                       {kind.takes.generation, &options.generator_flag}}) {
    if (is_taken || flag->empty()) continue;
    fail<UsageError>("{} is {}, which takes no {}. Leave it out.", options.model.source,
                     kind.type->noun, *flag);
  }
  return kind;
}

}  // namespace tandem::worker
