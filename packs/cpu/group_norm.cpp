// TANDEM_OP_GROUP_NORM has three phases: sums over runs of pixels, each group's mean and variance,
// and the result.

#include <new>

#include "kernel.h"

namespace tandem::cpu {
namespace {

constexpr int64_t kRunPixels = 128;

enum NormPhase : uint8_t { kSum, kJoin, kApply };

class GroupNorm final : public Kernel {
 public:
  explicit GroupNorm(const tandem_op& op)
      : Kernel(op),
        input_(*op.inputs[0]),
        stride_(padded(width(input_))),
        runs_(ceil_div(pixels(input_), kRunPixels)) {}

  // The workspace holds pairs of rows: each run's sums and sums of squares, and last a scale and a
  // shift.
  void describe(tandem_kernel& kernel) const override {
    kernel.phases = 3;
    kernel.workspace_bytes = (runs_ + 1) * 2 * stride_ * int64_t{sizeof(float)};
  }

  [[nodiscard]] int64_t count_tasks(const tandem_step& /*step*/, int phase) const override {
    return phase == kJoin ? width(input_) / op_.head_dim : runs_;
  }

  void run(const tandem_task& task) const override {
    auto* pairs = static_cast<float*>(task.workspace);
    if (task.phase == kSum) sum(task.index, pairs + task.index * 2 * stride_);
    if (task.phase == kJoin) join(task.index, pairs);
    if (task.phase == kApply) apply(task.index, pairs + runs_ * 2 * stride_);
  }

 private:
  [[nodiscard]] int64_t end_of(int64_t run) const {
    return std::min(pixels(input_), (run + 1) * kRunPixels);
  }

  // The sums are taken relative to the run's first pixel, so that a large mean costs no precision.
  void sum(int64_t run, float* sums) const {
    const float* origin = row_of(input_, run * kRunPixels);
    float* squares = sums + stride_;
    std::fill_n(sums, 2 * stride_, 0.0F);
    for (int64_t pixel = run * kRunPixels; pixel < end_of(run); ++pixel) {
      const float* values = row_of(input_, pixel);
      for (int64_t at = 0; at < stride_; at += kLanes) {
        const Floats term = load<Floats>(values + at) - load<Floats>(origin + at);
        store(sums + at, load<Floats>(sums + at) + term);
        store(squares + at, fma(term, term, load<Floats>(squares + at)));
      }
    }
  }

  void join(int64_t group, float* pairs) const {
    const int64_t first = group * op_.head_dim;
    const int64_t end = first + op_.head_dim;
    double total = 0;
    double squares = 0;
    for (int64_t run = 0; run < runs_; ++run) {
      const float* sums = pairs + run * 2 * stride_;
      const auto count = static_cast<double>(end_of(run) - run * kRunPixels);
      for (int64_t channel = first; channel < end; ++channel) {
        const double origin = row_of(input_, run * kRunPixels)[channel];
        total += sums[channel] + count * origin;
        squares += sums[stride_ + channel] + (2.0 * sums[channel] + count * origin) * origin;
      }
    }
    const auto count = static_cast<double>(pixels(input_) * op_.head_dim);
    const double mean = total / count;
    const double variance = std::max(squares / count - mean * mean, 0.0);
    const double inverse = 1 / __builtin_sqrt(variance + op_.epsilon);

    // The gain and the bias are padded with zeros, which makes the result's padding zero too.
    float* scales = pairs + runs_ * 2 * stride_;
    for (int64_t channel = first; channel < (end == width(input_) ? stride_ : end); ++channel) {
      const double scale = inverse * row_of(op_.vectors[0])[channel];
      scales[channel] = static_cast<float>(scale);
      scales[stride_ + channel] =
          static_cast<float>(row_of(op_.vectors[1])[channel] - mean * scale);
    }
  }

  void apply(int64_t run, const float* scales) const {
    const uint32_t activation = op_.activation;
    for (int64_t pixel = run * kRunPixels; pixel < end_of(run); ++pixel) {
      const float* values = row_of(input_, pixel);
      float* out = row_of(*op_.outputs[0], pixel);
      for (int64_t at = 0; at < stride_; at += kLanes) {
        store(out + at,
              activate(activation, fma(load<Floats>(values + at), load<Floats>(scales + at),
                                       load<Floats>(scales + stride_ + at))));
      }
    }
  }

  const tandem_tensor& input_;
  int64_t stride_;
  int64_t runs_;
};

}  // namespace

Kernel* prepare_group_norm(const tandem_op& op) {
  return op.vectors[1] == nullptr ? nullptr : new (std::nothrow) GroupNorm(op);
}

}  // namespace tandem::cpu
