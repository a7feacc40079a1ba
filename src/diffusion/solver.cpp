#include "diffusion/solver.h"

#include <utility>

#include "base/portable_math.h"

namespace tandem::diffusion {

FloatImage Solver::clean(Level level, const FloatImage& latents, const FloatImage& output) const {
  if (config_.predicts_velocity)
    return weighted_sum({{level.signal(), latents}, {-level.noise(), output}});
  return weighted_sum({{1 / level.signal(), latents}, {-level.sigma, output}});
}

FloatImage Solver::slide(Level from, Level to, const FloatImage& latents,
                         const FloatImage& output) const {
  const double kept = to.noise() / from.noise();
  return weighted_sum(
      {{kept, latents}, {to.signal() - kept * from.signal(), clean(from, latents, output)}});
}

FloatImage Solver::advance(const Step& step, const FloatImage& latents, const FloatImage& output) {
  ++taken_;
  switch (config_.method) {
    case Method::pndm:
      return pndm(step, latents, output);
    case Method::euler_ancestral:
      return euler_ancestral(step, latents, output);
    case Method::dpm_2m:
      return dpm_2m(step, latents, output);
    case Method::lcm:
      return lcm(step, latents, output);
    default:
      return slide(step.from, step.to, latents, output);
  }
}

// Uses the Adams-Bashforth method over the last four outputs. The second call corrects the first.
FloatImage Solver::pndm(const Step& step, const FloatImage& latents, const FloatImage& output) {
  const std::deque<FloatImage>& m = outputs_;
  if (taken_ == 2)
    return slide(step.from, step.to, earlier_, weighted_sum({{0.5, output}, {0.5, m[0]}}));
  if (taken_ == 1) earlier_ = latents;
  if (outputs_.size() == 4) outputs_.pop_back();
  outputs_.push_front(output);
  FloatImage blend = output;
  if (m.size() == 2) blend = weighted_sum({{3.0 / 2, m[0]}, {-1.0 / 2, m[1]}});
  if (m.size() == 3)
    blend = weighted_sum({{23.0 / 12, m[0]}, {-16.0 / 12, m[1]}, {5.0 / 12, m[2]}});
  if (m.size() == 4) {
    blend =
        weighted_sum({{55.0 / 24, m[0]}, {-59.0 / 24, m[1]}, {37.0 / 24, m[2]}, {-9.0 / 24, m[3]}});
  }
  return slide(step.from, step.to, latents, blend);
}

// Denoises past the target level, and then adds fresh noise to return to it.
FloatImage Solver::euler_ancestral(const Step& step, const FloatImage& latents,
                                   const FloatImage& output) {
  const double ratio = step.to.sigma / step.from.sigma;
  const Level beyond{step.to.sigma * ratio};
  return weighted_sum(
      {{step.to.signal() / beyond.signal(), slide(step.from, beyond, latents, output)},
       {step.to.noise() * std::sqrt(1 - ratio * ratio), noise_.like(latents)}});
}

FloatImage Solver::dpm_2m(const Step& step, const FloatImage& latents, const FloatImage& output) {
  const FloatImage before = std::exchange(earlier_, clean(step.from, latents, output));
  const Level level_before = std::exchange(earlier_level_, step.from);
  FloatImage plain = slide(step.from, step.to, latents, output);
  if (taken_ == 1 || step.to.sigma == 0) return plain;
  const double ratio = step.to.sigma / step.from.sigma;
  const double trend = step.to.signal() * (1 - ratio) * portable::log(ratio) /
                       (2 * portable::log(step.from.sigma / level_before.sigma));
  return weighted_sum({{1, plain}, {trend, earlier_}, {-trend, before}});
}

FloatImage Solver::lcm(const Step& step, const FloatImage& latents, const FloatImage& output) {
  constexpr double kDataVariance = 0.25;
  const double time = step.timestep * config_.lcm_scaling;
  const double spread = time * time + kDataVariance;
  FloatImage denoised =
      weighted_sum({{kDataVariance / spread, latents},
                    {time / std::sqrt(spread), clean(step.from, latents, output)}});
  if (step.to.sigma == 0) return denoised;
  return weighted_sum({{step.to.signal(), denoised}, {step.to.noise(), noise_.like(latents)}});
}

}  // namespace tandem::diffusion
