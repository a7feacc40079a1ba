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
  int offset;  // Of leading timesteps.
  double beta_start;
  double beta_end;
  bool scaled_betas;
  bool predicts_velocity;  // And not the noise.
  bool karras;
  bool ends_clean;  // For PNDM and DDIM: the last step goes to no noise, not to the first level's.
  int lcm_steps;    // Those that an LCM was distilled for.
  double lcm_scaling;
  bool lcm_spreads_steps;  // Over what a strength leaves, in place of dropping the first ones.
};

// What users may ask for.
std::vector<std::string> scheduler_names();

// With no name, the pipeline's own scheduler. Another takes over its settings, as with diffusers'
// from_config. A setting that we do not implement is an Error.
SchedulerConfig read_scheduler_config(const PipelineConfig& pipeline, std::string_view name = "");

}  // namespace tandem::diffusion
