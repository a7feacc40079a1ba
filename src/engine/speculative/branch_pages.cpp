#include "engine/speculative/branch_pages.h"

#include "runtime/graph/ops.h"

namespace tandem {

BranchPages::BranchPages(PagePool& pool, const Model& model, const Device& device)
    : pool_(pool),
      model_bytes_(model.state_layout().page_bytes()),
      are_possible_(pool.groups().empty() && device.ranks == nullptr &&
                    device.packs.front()->is_standard() &&
                    std::ranges::all_of(model.graph().nodes, [](const Node& node) {
                      const bool keeps_other_state =
                          op_info(node.kind).writes_state && node.kind != TANDEM_OP_KV_WRITE;
                      return !keeps_other_state && node.host == nullptr;
                    })) {}

bool BranchPages::reserve(SequenceState& state, Branch& branch) {
  const int index = (state.length() + branch.depth) / kPagePositions;
  if (!state.reserve(2 + branch.depth) || pool_.available_pages() == 0) return false;
  branch.pages.assign(state.pages().begin(), state.pages().begin() + index);
  branch.pages.push_back(held_.emplace_back(*pool_.acquire()));
  // The step itself adds the positions that it computes.
  if (index * kPagePositions < state.computed()) copy(state.pages()[index], branch.pages.back());
  return true;
}

void BranchPages::adopt(const SequenceState& state, const Branch& branch) const {
  copy(branch.pages.back(), state.pages()[branch.pages.size() - 1]);
}

void BranchPages::copy(PageId from, PageId to) const {
  std::vector<std::byte> spare;
  pool_.bytes(to).write(pool_.bytes(from).view(spare).first(model_bytes_));
}

void BranchPages::release() {
  for (; !held_.empty(); held_.pop_back()) pool_.release(held_.back());
}

}  // namespace tandem
