#pragma once

#include <cmath>
#include <vector>

#include "diffusion/scheduler_config.h"

namespace tandem::diffusion {

// A noise level. Latents at a level are signal() * clean + noise() * z, which is how the UNet takes
// them. Euler's methods, which diffusers writes without the first factor, come out the same.
struct Level {
  double sigma;

  [[nodiscard]] double signal() const { return 1 / std::sqrt(1 + sigma * sigma); }
  [[nodiscard]] double noise() const { return sigma * signal(); }
};

// One call of the UNet, and the noise levels that it steps between.
struct Step {
  double timestep;
  Level at;
  Level from;  // Equals `at`, except when PNDM repeats its first step.
  Level to;
};

struct Schedule {
  std::vector<Step> steps;
  double first_noise;  // The scale of initial latents that are pure noise.
};

// A strength below 1 leaves out the first steps. Too few or too many steps are a RequestError.
Schedule make_schedule(const SchedulerConfig& config, int steps, double strength);

}  // namespace tandem::diffusion
