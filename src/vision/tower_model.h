#pragma once

#include <functional>
#include <vector>

#include "models/load_model.h"
#include "models/vision/tower_checkpoint.h"

namespace tandem::vision {

// A vision tower's weights, and the graphs over them. It holds no activations between two tiles.
class TowerModel {
 public:
  // `check` is called before each layer, and may throw to end the work.
  TowerModel(const TowerCheckpoint& checkpoint, const ModelOptions& options, const Device& device,
             bool eager, std::function<void()> check);

  [[nodiscard]] int64_t bytes() const { return store_.bytes(); }

  // Appends the values of the tile's tokens to `out`.
  void encode(const Image& tile, std::vector<float>& out) const;

 private:
  Device device_;
  bool eager_;
  WeightStore store_;
  RecordedTower tower_;
};

}  // namespace tandem::vision
