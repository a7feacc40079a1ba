#include "cli/collector.h"

#include "train/data/data_folder.h"

namespace tandem::cli {

void keep_only_lookup(DraftOptions& draft) {
  if (draft.path || draft.head_wish == DraftOptions::HeadWish::required)
    fail<UsageError>("here --draft takes only off or ngram.");
  draft.head_wish = DraftOptions::HeadWish::none;
}

std::unique_ptr<Engine> load_collector(EngineHost& host, CollectorRequest request,
                                       train::CollectOptions& options) {
  const Checkpoint& checkpoint = request.checkpoint;
  EngineOptions& engine = request.engine;
  options.info = train::prepare_folder(
      options.folder, {checkpoint, request.name, request.taps, options.request, engine,
                       *host.device().packs.front()});
  if (const auto kv = options.info.settings.find("--kv"); kv != options.info.settings.end())
    engine.model.kv = kv_named(kv->second);
  engine.model.taps = options.info.taps;
  engine.model.taps.push_back(checkpoint.info().layers);
  engine.max_sequences = options.batch;
  // Pages of finished replies are of no further use, so the pool need not be large.
  const int64_t needed =
      static_cast<int64_t>(request.longest_prompt) + options.request.max_tokens.value_or(0);
  engine.max_model_len =
      engine.max_model_len.value_or(std::min<int64_t>(needed, checkpoint.usual_context()));
  return host.load(checkpoint, request.name, engine);
}

}  // namespace tandem::cli
