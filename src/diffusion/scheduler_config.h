#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "models/image/pipeline_config.h"

namespace tandem::diffusion {

inline constexpr int kTrainingSteps = 1000;

enum class Method : uint8_t { pndm, euler, euler_ancestral, ddim, dpm_2m, lcm };
enum class Spacing : uint8_t { linspace, leading, trailing };

struct SchedulerConfig {
  std::string name;
  Method method;
  Spacing spacing;
  int offset;  // Added to the timesteps under leading spacing.
  double beta_start;
  double beta_end;
  bool scaled_betas;
  bool predicts_velocity;  // If false, the UNet predicts the noise.
  bool karras;
  bool ends_clean;  // If true, the last step of PNDM or DDIM ends at no noise, not at timestep 0's.
  int lcm_steps;    // How many steps an LCM was distilled with.
  double lcm_scaling;
  // If true, a strength below 1 spreads the steps over its range, and drops none.
  bool lcm_spreads_steps;
};

// Returns the names that users may ask for.
std::vector<std::string> scheduler_names();

// Without a name, returns the pipeline's own scheduler. A named one inherits its settings, as with
// diffusers' from_config. A setting that we do not implement is an Error.
SchedulerConfig read_scheduler_config(const PipelineConfig& pipeline, std::string_view name = "");

}  // namespace tandem::diffusion
