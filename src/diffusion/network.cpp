#include "diffusion/network.h"

#include <algorithm>

#include "runtime/exec/eager.h"
#include "runtime/graph/state_layout.h"

namespace tandem::diffusion {
namespace {

constexpr Capability kResult = Capability::hidden_states;

FloatImage copy_of(const Rows& rows, Extent extent) {
  FloatImage image(extent, static_cast<int>(rows.width));
  for (int pixel = 0; pixel < rows.count; ++pixel)
    std::ranges::copy(rows[pixel], image.at(0, pixel));
  return image;
}

}  // namespace

Network::Network(Runner& runner, Record record, Inputs examples)
    : runner_(runner), record_(std::move(record)) {
  record_for(examples);
}

void Network::record_for(Inputs inputs) {
  plan_.reset();
  Recorder g;
  std::vector<Value> values;
  std::vector<Extent> extents;
  for (const FloatImage* input : inputs) {
    values.push_back(g.input(input->channels, input->extent));
    extents.push_back(input->extent);
  }
  g.offer(kResult, record_(g, values));
  graph_ = std::move(g).finish();
  extents_ = std::move(extents);
}

FloatImage Network::run(Inputs inputs, std::span<const TokenId> tokens) {
  if (!std::ranges::equal(inputs, extents_, {}, &FloatImage::extent)) record_for(inputs);
  const Extent extent = graph_.values[graph_.result(kResult)].image;
  // Only embeddings read the batch, and nothing is cached.
  Batch batch({}, 0);
  const std::vector<int32_t> no_pages(pages_for(static_cast<int>(tokens.size())));
  if (!tokens.empty()) batch.add(tokens, 0, no_pages, 0);
  std::vector<Rows> rows;
  for (const FloatImage* input : inputs) rows.push_back(input->rows());

  if (runner_.eager) {
    ++runner_.counts.eager;
    return copy_of(EagerRunner(runner_.device)
                       .run(lower(graph_, graph_.result(kResult)), batch, nullptr, rows),
                   extent);
  }
  if (!plan_) {
    plan_ = std::make_unique<Plan>(runner_.device, graph_, kResult, batch.rows());
    ++runner_.counts.captured;
  }
  for (size_t input = 0; input < rows.size(); ++input) {
    for (int pixel = 0; pixel < rows[input].count; ++pixel)
      plan_->feed(input, pixel, rows[input][pixel]);
  }
  ++runner_.counts.replayed;
  return copy_of(plan_->replay(batch), extent);
}

}  // namespace tandem::diffusion
