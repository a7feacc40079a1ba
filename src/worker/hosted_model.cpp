#include "worker/hosted_model.h"

#include <ctime>
#include <utility>

#include "hub/resolve.h"

namespace tandem::worker {

HostedModel::HostedModel(const WorkerOptions& options, api::ServedModel named)
    : path_(resolve_model(named.source, Need::weights)) {
  ModelFiles files(path_);
  files.stamp().guard([&] {
    const ModelKind& kind = find_kind(files, options);
    named.type = kind.type;
    opened_ = kind.open(files, options, named);
    named.facts = files.facts(options.engine.max_model_len);
  });
  stamp_ = files.stamp();
  named.loaded_at = std::time(nullptr);
  served_ = std::make_shared<api::ServedModel>(std::move(named));
}

std::unique_ptr<ModelRunner> HostedModel::load(const Loaders& loaders, uint64_t budget,
                                               Metrics& metrics) const {
  std::unique_ptr<ModelRunner> runner;
  stamp_.guard([&] { runner = opened_.load({served_, loaders, budget, metrics}); });
  return runner;
}

}  // namespace tandem::worker
