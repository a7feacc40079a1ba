#include "worker/hosted_model.h"

#include <ctime>
#include <utility>

#include "hub/resolve.h"

namespace tandem::worker {

HostedModel::HostedModel(const WorkerOptions& options, api::ServedModel named,
                         const std::optional<std::filesystem::path>& path)
    : path_(path ? *path : resolve_model(named.source, Need::weights)) {
  // `named` may outlive this, and must not keep the grammars and their copy of the vocabulary.
  named.constraints = std::make_shared<grammar::ConstraintCache>();
  ModelFiles files(path_);
  files.stamp().guard([&] {
    const ModelKind& kind = find_kind(files, options);
    named.type = kind.type;
    opened_ = kind.open(files, options, named);
    named.facts = files.facts(options.engine.max_model_len);
    if (named.type != &api::kTextModel) return;
    named.facts.slots = options.engine.max_sequences;
    named.facts.features = api::text_features(*named.tokenizer, named.chat_template);
  });
  stamp_ = files.stamp();
  if (named.loaded_at == 0) named.loaded_at = std::time(nullptr);
  served_ = std::make_shared<api::ServedModel>(std::move(named));
}

std::unique_ptr<ModelRunner> HostedModel::load(const Loaders& loaders, uint64_t budget,
                                               Metrics& metrics) const {
  std::unique_ptr<ModelRunner> runner;
  stamp_.guard([&] { runner = opened_.load({served_, loaders, budget, metrics}); });
  return runner;
}

}  // namespace tandem::worker
