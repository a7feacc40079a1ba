#include "runtime/graph/key_balance.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "runtime/exec/plan.h"
#include "runtime/graph/layer_state.h"
#include "runtime/graph/recorder.h"
#include "runtime/packs/synthetic_weights.h"
#include "runtime/packs/weight_import.h"
#include "support/packs.h"

namespace tandem {
namespace {

enum class Outliers : uint8_t { none, in_projection, in_bias, in_slow_bias, in_norm };

// One attention layer, in which some rotary pairs of the keys may be large, and of the queries
// small.
class OutlierLayer {
 public:
  explicit OutlierLayer(Outliers outliers, bool has_sinks = false)
      : outliers_(outliers), has_sinks_(has_sinks) {}

  // Returns the root mean square error of a rotated cache, over that of the results.
  double error(bool balanced) {
    const std::vector<float> exact = attend(TANDEM_F32, false);
    const std::vector<float> rounded = attend(TANDEM_ROTATED_Q8, balanced);
    double errors = 0;
    for (size_t i = 0; i < exact.size(); ++i) errors += std::pow(rounded[i] - exact[i], 2);
    return std::sqrt(errors / std::inner_product(exact.begin(), exact.end(), exact.begin(), 0.0));
  }

 private:
  static constexpr int kDim = 64;
  static constexpr int kTokens = 96;

  [[nodiscard]] float factor(Outliers where, int column, float size) const {
    const int pair = column % (kDim / 2);
    const bool is_chosen =
        where == Outliers::in_slow_bias ? pair == kDim / 2 - 1 : pair == 1 || pair == 9;
    return outliers_ == where && is_chosen ? size : 1;
  }

  Value project(Value x, int heads, float size, Value angles) {
    std::normal_distribution<float> normal;
    std::vector<float> matrix;
    std::vector<float> bias;
    for (int row = 0; row < heads * kDim; ++row) {
      // Where the keys' bias makes the outlier, the queries still shrink as a whole.
      const float whole = factor(Outliers::in_projection, row, size) *
                          factor(Outliers::in_bias, row, std::min(size, 1.0F));
      for (int i = 0; i < kDim; ++i) matrix.push_back(normal(random_) / 8 * whole);
      bias.push_back(normal(random_) / 2 * whole *
                     factor(Outliers::in_bias, row, std::max(2 * size, 1.0F)) *
                     factor(Outliers::in_slow_bias, row, 200));
    }
    const auto* bytes = reinterpret_cast<const std::byte*>(matrix.data());
    const Tensor tensor{"", "", DType::f32, heads * kDim, kDim, {bytes, [](const std::byte*) {}}};
    Recorder& g = *x.recorder;
    x = g.linear(x,
                 {&import_measured_matrix(store_, tensor, DType::f32), &store_.add_vector(bias)});
    if (outliers_ == Outliers::in_norm) {
      std::vector<float> gain(kDim);
      for (int i = 0; i < kDim; ++i) gain[i] = factor(Outliers::in_norm, i, size);
      x = g.rms_norm(x, {&store_.add_vector(gain), 1e-6F});
    }
    return g.rope(x, angles);
  }

  std::vector<float> attend(tandem_type type, bool balanced) {
    random_.seed(1);
    SyntheticWeights make(store_, 1);
    StateLayout state;
    Recorder g;
    std::vector<float> frequencies(kDim / 2);
    for (int i = 0; i < kDim / 2; ++i) frequencies[i] = std::pow(1e-7F, 2.0F * i / kDim);
    const Value angles = g.rope_table(store_.add_vector(frequencies), 1);
    // Compilers evaluate arguments in different orders, and would draw different weights.
    const Norm norm{&make.vector(kDim, 1, 1), 1e-6F};
    const Value x = g.rms_norm(g.embed_tokens(make.matrix(DType::f32, kTokens, kDim)), norm);
    const Value q = project(x, 4, 1.0F / 32, angles);
    const Value k = project(x, 2, 32, angles);
    const Value v = g.linear(x, {&make.matrix(DType::f32, 2 * kDim, kDim)});
    const KeySource keys = g.cache(k, v, add_kv_layer(state, type, 2, kDim));
    const Vector* sinks = has_sinks_ ? &make.vector(4, 2, 4) : nullptr;
    g.offer(Capability::logits, g.output_rows(g.attention(q, keys, Mask::causal(), 0.125F, sinks)));
    Graph graph = std::move(g).finish();
    if (balanced) balance_keys(graph, store_);

    std::vector<TokenId> tokens(kTokens);
    std::iota(tokens.begin(), tokens.end(), 0);
    const std::array<int32_t, 3> table{0, 1, 2};
    const DeviceBuffer pages(device_.packs.front(), std::ssize(table) * state.page_bytes());
    Batch batch(pages.bytes(), state.page_bytes());
    batch.add(tokens, 0, table, kTokens);
    Plan plan(device_, graph, Capability::logits, kTokens);
    const Rows rows = plan.replay(batch);
    return {rows.data, rows.data + rows.count * rows.stride};
  }

  Outliers outliers_;
  bool has_sinks_;
  std::mt19937 random_;
  ThreadPool pool_{2};
  Device device_{{testing::fastest_pack()}, &pool_};
  WeightStore store_{device_.packs, pool_};
};

TEST(KeyBalance, MakesOutlierChannelsCostNothing) {
  const double usual = OutlierLayer(Outliers::none).error(true);
  EXPECT_LT(usual, 0.02);
  for (const Outliers outliers :
       {Outliers::in_projection, Outliers::in_bias, Outliers::in_slow_bias, Outliers::in_norm}) {
    SCOPED_TRACE(static_cast<int>(outliers));
    EXPECT_LT(OutlierLayer(outliers).error(true), 1.2 * usual);
    EXPECT_GT(OutlierLayer(outliers).error(false), 2 * usual);
  }
}

TEST(KeyBalance, AlsoServesHeadsWithSinks) {
  const double usual = OutlierLayer(Outliers::none, true).error(true);
  for (const Outliers outliers : {Outliers::in_projection, Outliers::in_bias, Outliers::in_norm}) {
    SCOPED_TRACE(static_cast<int>(outliers));
    EXPECT_LT(OutlierLayer(outliers, true).error(true), 1.2 * usual);
    EXPECT_GT(OutlierLayer(outliers, true).error(false), 2 * usual);
  }
}

}  // namespace
}  // namespace tandem
