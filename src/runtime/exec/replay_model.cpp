#include "runtime/exec/replay_model.h"

#include <set>

#include "base/log.h"
#include "runtime/graph/ops.h"

namespace tandem {
namespace {

void log_fallen_ops(const Plan& plan, const Pack& first) {
  std::set<tandem_op_kind> logged;
  for (size_t index = 0; index < plan.program().nodes.size(); ++index) {
    const tandem_op_kind kind = plan.program().nodes[index].kind;
    if (&plan.pack_of(index) != &first && logged.insert(kind).second) {
      log::info("pack {} does not offer this model's '{}' op; {} runs it.", first.name(),
                op_name(kind), plan.pack_of(index).name());
    }
  }
}

}  // namespace

const Plan& ReplayModel::capture(Capability output, int max_rows) {
  require(output);
  auto& plan = plans_[static_cast<size_t>(output)];
  plan = std::make_unique<Plan>(device_, inner_->graph(), output, max_rows);
  log_fallen_ops(*plan, *device_.packs.front());
  return *plan;
}

Rows ReplayModel::forward(const Batch& batch, Capability output) {
  Plan* plan = plans_[static_cast<size_t>(output)].get();
  if (plan == nullptr || !plan->fits(batch)) {
    require(output);
    last_plan_ = nullptr;
    return inner_->forward(batch, output);
  }
  ++(plan->runs_op_by_op(batch) ? planned_.eager : planned_.replayed);
  last_plan_ = plan;
  return plan->replay(batch);
}

}  // namespace tandem
