#include "engine/find_draft.h"

#include "base/log.h"
#include "hub/projector.h"
#include "hub/resolve.h"
#include "models/draft/head.h"

namespace tandem {
namespace {

std::shared_ptr<const PredictionHead> find_own_head(const Checkpoint& checkpoint) {
  if (auto head = PredictionHead::within(checkpoint)) return head;
  if (checkpoint.definition().json() || checkpoint.description().head_kind == HeadKind::none)
    return nullptr;
  const auto beside = hub::find_head(checkpoint.definition().file_name());
  return beside ? PredictionHead::open(*beside, checkpoint) : nullptr;
}

}  // namespace

void find_draft(const Checkpoint& checkpoint, const std::string& name, DraftOptions& options) {
  using HeadWish = DraftOptions::HeadWish;
  if (options.path) {
    options.path = resolve_model(options.path->string(), Need::weights);
    if (!PredictionHead::is_at(*options.path)) return;
    options.head = PredictionHead::open(*std::exchange(options.path, {}), checkpoint);
    options.head_wish = HeadWish::required;
  }
  if (options.head || options.head_wish == HeadWish::none) return;
  try {
    options.head = find_own_head(checkpoint);
  } catch (const Error& error) {
    if (options.head_wish == HeadWish::required) throw;
    log::warn("the prediction head of {} is left out. {}", name, error.what());
  }
  if (!options.head && options.head_wish == HeadWish::required)
    fail("{} has no prediction head. Name its file with --draft, or use --draft ngram.", name);
}

}  // namespace tandem
