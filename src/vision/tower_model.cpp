#include "vision/tower_model.h"

#include <numeric>

#include "models/builder/weight_loader.h"
#include "runtime/exec/graph_runner.h"
#include "runtime/graph/key_balance.h"
#include "vision/patches.h"

namespace tandem::vision {
namespace {

// One tile can take a minute, so its graph must have places to stop.
class CheckFirst final : public HostOp {
 public:
  explicit CheckFirst(std::function<void()> check) : check_(std::move(check)) {}

  [[nodiscard]] bool has_kernel() const override { return true; }
  void run(const Call& call) override {
    check_();
    call.run_kernel();
  }

 private:
  std::function<void()> check_;
};

std::vector<Rows> rows_of(std::span<const HostMatrix> matrices) {
  std::vector<Rows> all;
  for (const HostMatrix& matrix : matrices) all.push_back(matrix.rows());
  return all;
}

}  // namespace

TowerModel::TowerModel(const TowerCheckpoint& checkpoint, const ModelOptions& options,
                       const Device& device, bool eager, std::function<void()> check)
    : device_(device), eager_(eager), store_(device.packs, *device.pool) {
  const Pack& pack = *device.packs.front();
  // The files may have been cut short since they were mapped, which would end the process.
  const WeightFiles files = checkpoint.files().read_directly();
  WeightLoader loader(files, checkpoint.weight_policy(options.weights, pack), store_);
  tower_ = checkpoint.record(loader, kv_type(options, pack));
  balance_keys(tower_.body, store_);
  const auto stop = std::make_shared<CheckFirst>(std::move(check));
  for (Node& node : tower_.body.nodes) {
    if (node.kind == TANDEM_OP_ATTENTION) node.host = stop;
  }
}

void TowerModel::encode(const Image& tile, std::vector<float>& out) const {
  const TowerConfig& config = tower_.config;
  const Patches patches(config, tile.height / config.rules.token_side,
                        tile.width / config.rules.token_side);
  const std::vector<TokenId> unread(patches.count());
  std::vector<int32_t> table(pages_for(patches.count()));
  std::iota(table.begin(), table.end(), 0);
  const int64_t page_bytes = tower_.state.page_bytes();
  const DeviceBuffer pages(device_.packs.front(), page_bytes * std::ssize(table));
  Batch batch(pages.bytes(), page_bytes);
  batch.add(unread, 0, table, patches.count());
  for (int row = 0; row < patches.count(); ++row) batch.place(row, patches.places()[row]);

  std::vector<HostMatrix> inputs;
  inputs.push_back(patches.pixels(tile));
  if (config.positions.table != nullptr) inputs.push_back(patches.positions());
  {
    GraphRunner body(device_, tower_.body, Capability::hidden_states, patches.count(), eager_);
    const Rows result = body.run(batch, rows_of(inputs));
    inputs.clear();
    inputs.push_back(patches.merged(result));
    for (const Rows& tap : body.taps()) inputs.push_back(patches.merged(tap));
  }

  const int tokens = inputs.front().rows().count;
  batch.clear();
  batch.add(std::span(unread).first(tokens), 0, table, tokens);
  GraphRunner projector(device_, tower_.projector, Capability::hidden_states, tokens, eager_);
  const Rows result = projector.run(batch, rows_of(inputs));
  for (int token = 0; token < tokens; ++token)
    out.insert(out.end(), result[token].begin(), result[token].end());
}

}  // namespace tandem::vision
