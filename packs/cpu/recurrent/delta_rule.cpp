// TANDEM_OP_DELTA_RULE. A task runs one value head of one sequence over that sequence's rows.
//
// Prefill runs the same recurrence as decoding, because the usual chunked form rounds differently.
// The columns of the state matrix are independent, so 32 of them stay in the L1 cache for a whole
// run of positions. One pass over them updates them, applies the query and looks up the next key.

#include <new>

#include "float_tile.h"
#include "recurrence.h"
#include "row_math.h"

namespace tandem::cpu {
namespace {

constexpr int kTaps = TANDEM_DELTA_TAPS;
constexpr float kLengthEpsilon = 1e-6F;

using StripSums = Floats[kBlockVectors];

// recalled = key * strip
TANDEM_INLINE void recall(const float* strip, const float* key, int key_dim, StripSums& recalled) {
  std::fill_n(recalled, kBlockVectors, Floats{});
  for (int i = 0; i < key_dim; ++i, strip += kBlock) {
    unroll<kBlockVectors>([&](auto v) TANDEM_INLINED {
      recalled[v] = fma(load<Floats>(strip + v * kLanes), broadcast(key + i), recalled[v]);
    });
  }
}

struct Update {
  const float* query;
  const float* key;
  const float* next_key;
  float decay;
};

// strip = decay * strip + key^T change; answer = query * strip; recalled = next_key * strip. The
// first pass over a strip prefetches the next strip.
template <bool Fetches>
TANDEM_INLINE void update_strip(float* strip, const Update& update, int key_dim,
                                const StripSums& change, StripSums& recalled, float* answer) {
  StripSums answers = {};
  std::fill_n(recalled, kBlockVectors, Floats{});
#pragma GCC unroll 1
  for (int i = 0; i < key_dim; ++i, strip += kBlock) {
    if constexpr (Fetches) {
      prefetch(strip, key_dim * kBlock * sizeof(float));
      prefetch(strip, key_dim * kBlock * sizeof(float) + kCacheLine);
    }
    unroll<kBlockVectors>([&](auto v) TANDEM_INLINED {
      const Floats cell = fma(broadcast(update.key + i), change[v],
                              load<Floats>(strip + v * kLanes) * update.decay);
      store(strip + v * kLanes, cell);
      answers[v] = fma(cell, broadcast(update.query + i), answers[v]);
      recalled[v] = fma(cell, broadcast(update.next_key + i), recalled[v]);
    });
  }
  unroll<kBlockVectors>([&](auto v) TANDEM_INLINED { store(answer + v * kLanes, answers[v]); });
}

// One task, with its scratch memory.
class DeltaHead {
 public:
  static int64_t scratch_bytes(const tandem_delta_layer& layer) {
    const int64_t rows = kTaps + (kTaps - 1 + kRunPositions) + kRunPositions;
    return (rows * stride_of(layer) + (kRunPositions + 1) * padded(layer.value_dim)) *
               sizeof(float) +
           tandem_delta_state_bytes(&layer);
  }

  DeltaHead(const tandem_op& op, const tandem_task& task)
      : op_(op),
        layer_(*op.delta),
        rows_(task.step->rows),
        recurrence_(task, layer_.value_heads, layer_.states, layer_.logs),
        head_(recurrence_.slot()),
        key_at_(padded(layer_.key_dim)),
        floats_(tandem_delta_input_floats(&layer_)),
        weights_{static_cast<float*>(task.scratch), stride_of(layer_)},
        inputs_(weights_.from(kTaps)),
        mixed_(inputs_.from(kTaps - 1 + kRunPositions)),
        answers_{mixed_.row(kRunPositions), padded(layer_.value_dim)} {}

  void advance() {
    for (int tap = 0; tap < kTaps; ++tap) {
      pick_channels(row_of(op_.vectors[0]) + tap * width(*op_.inputs[0]), weights_.row(tap));
    }
    recurrence_.advance(answers_.row(kRunPositions + 1),
                        [&](float* state, int first, int count) { run(state, first, count); });
  }

 private:
  [[nodiscard]] uint32_t gate_activation() const {
    return op_.activation == TANDEM_IDENTITY ? uint32_t{TANDEM_SILU} : op_.activation;
  }

  // Returns the floats that one input and its gates take, here and in the log of draft tokens.
  static int64_t stride_of(const tandem_delta_layer& layer) {
    return tandem_delta_input_floats(&layer) + kLineFloats;
  }

  // Copies this head's query, key and value, each padded, out of a row of all the channels.
  void pick_channels(const float* all, float* out) const {
    const int key_head = layer_.tiled != 0 ? head_ % layer_.key_heads
                                           : head_ / (layer_.value_heads / layer_.key_heads);
    const int64_t keys = int64_t{layer_.key_heads} * layer_.key_dim;
    out = copy_padded(all + key_head * layer_.key_dim, layer_.key_dim, out);
    out = copy_padded(all + keys + key_head * layer_.key_dim, layer_.key_dim, out);
    copy_padded(all + 2 * keys + head_ * layer_.value_dim, layer_.value_dim, out);
  }

  void read_input(int position, float* input) const {
    if (recurrence_.is_replayed(position)) {
      std::copy_n(recurrence_.logged(position), floats_ + 2, input);
      return;
    }
    const int row = recurrence_.row(position);
    pick_channels(row_of(op_.inputs[0], row), input);
    input[floats_] = row_of(op_.inputs[1], row)[head_];
    input[floats_ + 1] = row_of(op_.inputs[2], row)[head_];
    if (recurrence_.is_draft(position))
      std::copy_n(input, floats_ + 2, recurrence_.logged(position));
  }

  void convolve_position(int t) const {
    float* out = mixed_.row(t);
    for (int64_t at = 0; at < floats_; at += kLanes) {
      Floats sum{};
      unroll<kTaps>([&](auto tap) TANDEM_INLINED {
        sum =
            fma(load<Floats>(weights_.row(tap) + at), load<Floats>(inputs_.row(t + tap) + at), sum);
      });
      store(out + at, activate(TANDEM_SILU, sum));
    }
    const auto shorten = [&](float* values, float length) {
      const float factor =
          length / __builtin_sqrtf(sum_of_squares(values, key_at_) + kLengthEpsilon);
      for (int64_t i = 0; i < key_at_; ++i) values[i] *= factor;
    };
    shorten(out, 1 / __builtin_sqrtf(static_cast<float>(layer_.key_dim)));
    shorten(out + key_at_, 1);
  }

  void prepare_run(float* history, int first, int count) {
    for (int tap = 0; tap < kTaps - 1; ++tap) {
      std::copy_n(history + tap * floats_, floats_, inputs_.row(tap));
    }
    for (int t = 0; t < count; ++t) {
      float* input = inputs_.row(kTaps - 1 + t);
      read_input(first + t, input);
      decays_[t] = input[floats_] + row_of(op_.vectors[2])[head_];
      rates_[t] = input[floats_ + 1];
    }
    for (int t = 0; t < count; ++t) convolve_position(t);
    for (int tap = 0; tap < kTaps - 1; ++tap) {
      std::copy_n(inputs_.row(count + tap), floats_, history + tap * floats_);
    }
    for (int t = 0; t < count; t += kLanes) {
      store(decays_ + t, exp(softplus(load<Floats>(decays_ + t)) * row_of(op_.vectors[1])[head_]));
      store(rates_ + t, activate(TANDEM_SIGMOID, load<Floats>(rates_ + t)));
    }
  }

  void run_strip(float* strip, int64_t column, int count) const {
    StripSums recalled;
    recall(strip, mixed_.row(0) + key_at_, layer_.key_dim, recalled);
    for (int t = 0; t < count; ++t) {
      const float* now = mixed_.row(t);
      const Update update{now, now + key_at_, mixed_.row(std::min(t + 1, count - 1)) + key_at_,
                          decays_[t]};
      StripSums change;
      unroll<kBlockVectors>([&](auto v) TANDEM_INLINED {
        const auto value = load<Floats>(now + 2 * key_at_ + column + v * kLanes);
        change[v] = (value - recalled[v] * update.decay) * rates_[t];
      });
      float* answer = answers_.row(t) + column;
      if (t == 0) {
        update_strip<true>(strip, update, layer_.key_dim, change, recalled, answer);
      } else {
        update_strip<false>(strip, update, layer_.key_dim, change, recalled, answer);
      }
    }
  }

  void write_answer(float* answer, int row) const {
    const int size = layer_.value_dim;
    normalize(answer, size, row_of(op_.vectors[3]), nullptr, op_.epsilon, false, answer);
    float* gate = answers_.row(kRunPositions);
    copy_padded(row_of(op_.inputs[3], row) + head_ * size, size, gate);
    for (int at = 0; at < size; at += kLanes) {
      store(answer + at,
            load<Floats>(answer + at) * activate(gate_activation(), load<Floats>(gate + at)));
    }
    store_head(*op_.outputs[0], row, rows_, head_, size, answer);
  }

  // Runs the recurrence over `count` positions, which lie within one page.
  void run(float* history, int first, int count) {
    prepare_run(history, first, count);
    float* matrix = history + (kTaps - 1) * floats_;
    for (int64_t column = 0; column < layer_.value_dim; column += kBlock) {
      run_strip(matrix + column * layer_.key_dim, column, count);
    }
    for (int t = 0; t < count; ++t) {
      if (!recurrence_.is_replayed(first + t))
        write_answer(answers_.row(t), recurrence_.row(first + t));
    }
  }

  const tandem_op& op_;
  const tandem_delta_layer& layer_;
  int rows_;
  Recurrence recurrence_;
  int head_;
  int64_t key_at_;  // The key's offset in an input. The query is at 0, and the value at twice this.
  int64_t floats_;  // The number of floats in an input.
  Strided<float> weights_;
  Strided<float> inputs_;  // The three inputs before a run, and then the run's own.
  Strided<float> mixed_;
  Strided<float> answers_;  // The outputs, then a row for a gate, then space for a state.
  float decays_[kRunPositions] = {};
  float rates_[kRunPositions] = {};
};

class DeltaRule final : public Kernel {
 public:
  using Kernel::Kernel;

  void describe(tandem_kernel& kernel) const override {
    kernel.scratch_bytes = DeltaHead::scratch_bytes(*op_.delta);
  }

  [[nodiscard]] int64_t count_tasks(const tandem_step& step, int /*phase*/) const override {
    return int64_t{step.sequences} * op_.delta->value_heads;
  }

  void run(const tandem_task& task) const override { DeltaHead(op_, task).advance(); }
};

}  // namespace

Kernel* prepare_delta_rule(const tandem_op& op) {
  if (!takes_heads(*op.outputs[0], op.delta->value_dim)) return nullptr;
  return new (std::nothrow) DeltaRule(op);
}

}  // namespace tandem::cpu
