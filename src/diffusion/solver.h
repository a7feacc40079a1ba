#pragma once

#include <deque>

#include "diffusion/noise.h"
#include "diffusion/schedule.h"

namespace tandem::diffusion {

// Takes one picture's latents through the steps of a schedule, in their order.
class Solver {
 public:
  Solver(const SchedulerConfig& config, Noise& noise) : config_(config), noise_(noise) {}

  // What the UNet's `output` says the latents would be without their noise.
  [[nodiscard]] Grid clean(Level level, const Grid& latents, const Grid& output) const;

  Grid advance(const Step& step, const Grid& latents, const Grid& output);

 private:
  // Keeps the noise that the latents have, and changes only how much of it there is.
  [[nodiscard]] Grid slide(Level from, Level to, const Grid& latents, const Grid& output) const;

  Grid pndm(const Step& step, const Grid& latents, const Grid& output);
  Grid euler_ancestral(const Step& step, const Grid& latents, const Grid& output);
  Grid dpm_2m(const Step& step, const Grid& latents, const Grid& output);
  Grid lcm(const Step& step, const Grid& latents, const Grid& output);

  const SchedulerConfig& config_;
  Noise& noise_;
  int taken_ = 0;
  std::deque<Grid> outputs_;  // PNDM's, the latest first.
  Grid earlier_;              // PNDM's first latents, or DPM++'s last clean ones.
  Level earlier_level_{};
};

}  // namespace tandem::diffusion
