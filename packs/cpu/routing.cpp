#include "routing.h"

namespace tandem::cpu {
namespace {

constexpr int kMostExperts = 1024;

// Fills `chosen` with the indices of the highest scores and then those scores, in descending order.
void choose_best(const float* scores, int64_t count, int64_t used, float* chosen) {
  float* best = chosen + used;
  for (int64_t index = 0; index < count; ++index) {
    int64_t at = std::min(index, used);
    for (; at > 0 && scores[index] > best[at - 1]; --at) {
      if (at == used) continue;
      chosen[at] = chosen[at - 1];
      best[at] = best[at - 1];
    }
    if (at == used) continue;
    chosen[at] = static_cast<float>(index);
    best[at] = scores[index];
  }
}

void keep_best_groups(float* scores, int64_t experts, int64_t size, int64_t kept) {
  const int64_t groups = experts / size;
  float sums[kMostExperts / 2]{};
  for (int64_t group = 0; group < groups; ++group) {
    float two[4];
    choose_best(scores + group * size, size, 2, two);
    sums[group] = two[2] + two[3];
  }
  float chosen[kMostExperts];
  choose_best(sums, groups, kept, chosen);
  for (int64_t group = 0; group < groups; ++group) {
    if (std::count(chosen, chosen + kept, static_cast<float>(group)) == 0)
      std::fill_n(scores + group * size, size, -kInfinity);
  }
}

}  // namespace

bool can_route(const tandem_op& op) {
  const int64_t experts = width(*op.inputs[0]);
  const bool groups_fit =
      (op.flags & TANDEM_GROUPED) == 0 || (op.head_dim >= 2 && op.window * op.head_dim <= experts);
  return experts <= kMostExperts && groups_fit &&
         (op.activation == TANDEM_SIGMOID ||
          (op.activation == TANDEM_IDENTITY && op.vectors[1] == nullptr));
}

void route_row(const tandem_op& op, const tandem_step& /*step*/, int row, float* out) {
  const float* logits = row_of(op.inputs[0], row);
  const float* biases = row_of(op.vectors[1]);
  const int64_t experts = width(*op.inputs[0]);
  const int64_t used = width(*op.outputs[0]) / 2;
  float scores[kMostExperts];
  for (int64_t at = 0; at < experts; at += kLanes) {
    const Floats plain = activate(op.activation, load<Floats>(logits + at));
    store(scores + at, biases == nullptr ? plain : plain + load<Floats>(biases + at));
  }
  if ((op.flags & TANDEM_GROUPED) != 0) keep_best_groups(scores, experts, op.head_dim, op.window);
  choose_best(scores, experts, used, out);

  const bool softmax = op.activation == TANDEM_IDENTITY;
  float* shares = out + used;
  const auto weigh = [&, top = shares[0]](float logit) {
    return (softmax ? exp(splat(logit - top)) : activate(op.activation, splat(logit)))[0];
  };
  for (int64_t i = 0; i < used; ++i) shares[i] = weigh(logits[static_cast<int>(out[i])]);
  float sum = 0;
  if ((op.flags & TANDEM_AMONG_CHOSEN) != 0) {
    for (int64_t i = 0; i < used; ++i) sum += shares[i];
    sum += op.epsilon;
  } else if (softmax) {
    for (int64_t i = 0; i < experts; ++i) sum += weigh(logits[i]);
  } else {
    sum = 1;
  }
  for (int64_t i = 0; i < used; ++i) {
    shares[i] /= sum;
    if (op.vectors[0] != nullptr) shares[i] *= row_of(op.vectors[0])[static_cast<int>(out[i])];
  }
}

}  // namespace tandem::cpu
