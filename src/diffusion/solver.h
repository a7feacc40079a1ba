#pragma once

#include <deque>

#include "diffusion/noise.h"
#include "diffusion/schedule.h"

namespace tandem::diffusion {

// Takes one image's latents through the steps of a schedule, in order.
class Solver {
 public:
  Solver(const SchedulerConfig& config, Noise& noise) : config_(config), noise_(noise) {}

  // Returns the denoised latents that the UNet's `output` predicts.
  [[nodiscard]] FloatImage clean(Level level, const FloatImage& latents,
                                 const FloatImage& output) const;

  FloatImage advance(const Step& step, const FloatImage& latents, const FloatImage& output);

 private:
  // Keeps the noise that the latents have, and changes only how much of it there is.
  [[nodiscard]] FloatImage slide(Level from, Level to, const FloatImage& latents,
                                 const FloatImage& output) const;

  FloatImage pndm(const Step& step, const FloatImage& latents, const FloatImage& output);
  FloatImage euler_ancestral(const Step& step, const FloatImage& latents, const FloatImage& output);
  FloatImage dpm_2m(const Step& step, const FloatImage& latents, const FloatImage& output);
  FloatImage lcm(const Step& step, const FloatImage& latents, const FloatImage& output);

  const SchedulerConfig& config_;
  Noise& noise_;
  int taken_ = 0;
  std::deque<FloatImage> outputs_;  // PNDM's earlier outputs, the latest first.
  FloatImage earlier_;              // PNDM's first latents, or DPM++'s last clean ones.
  Level earlier_level_{};
};

}  // namespace tandem::diffusion
