#include "diffusion/schedule.h"

#include <algorithm>

#include "base/error.h"
#include "base/portable_math.h"

namespace tandem::diffusion {
namespace {

constexpr int kLast = kTrainingSteps - 1;

// Holds the noise level at each timestep of the model's training.
class TrainingLevels {
 public:
  explicit TrainingLevels(const SchedulerConfig& config) {
    const double low = config.scaled_betas ? std::sqrt(config.beta_start) : config.beta_start;
    const double high = config.scaled_betas ? std::sqrt(config.beta_end) : config.beta_end;
    double kept = 1;
    for (int t = 0; t <= kLast; ++t) {
      const double beta = low + (high - low) * t / kLast;
      kept *= 1 - (config.scaled_betas ? beta * beta : beta);
      sigmas_.push_back(std::sqrt((1 - kept) / kept));
    }
  }

  [[nodiscard]] Level at(double timestep) const {
    timestep = std::clamp<double>(timestep, 0, kLast);
    const int below = std::min(static_cast<int>(timestep), kLast - 1);
    return {sigmas_[below] + (timestep - below) * (sigmas_[below + 1] - sigmas_[below])};
  }

  [[nodiscard]] double timestep_of(double sigma) const {
    const auto above = std::upper_bound(sigmas_.begin() + 1, sigmas_.end() - 1, sigma);
    const double share = portable::log(sigma / above[-1]) / portable::log(above[0] / above[-1]);
    return static_cast<double>(above - sigmas_.begin() - 1) + std::clamp(share, 0.0, 1.0);
  }

 private:
  std::vector<double> sigmas_;
};

// Returns the timesteps in the order of the steps. DPM++ spaces one more, and drops it.
std::vector<double> spaced_timesteps(const SchedulerConfig& config, int count) {
  const int points = config.method == Method::dpm_2m ? count + 1 : count;
  const bool rounds = config.method != Method::euler && config.method != Method::euler_ancestral;
  std::vector<double> timesteps;
  for (int i = 0; i < count; ++i) {
    const int rank = points - 1 - i;
    if (config.spacing == Spacing::leading) {
      const int timestep = rank * (kTrainingSteps / points) + config.offset;
      timesteps.push_back(timestep);
    } else if (config.spacing == Spacing::trailing) {
      // This repeats numpy.arange's arithmetic, which decides how a half is rounded.
      const double stride = (kTrainingSteps - 1.0 * kTrainingSteps / count) - kTrainingSteps;
      timesteps.push_back(std::nearbyint(kTrainingSteps + i * stride) - 1);
    } else {
      const double timestep = rank * (1.0 * kLast / std::max(points - 1, 1));
      timesteps.push_back(rounds ? std::nearbyint(timestep) : timestep);
    }
  }
  return timesteps;
}

std::vector<double> lcm_timesteps(const SchedulerConfig& config, int count, double strength) {
  const auto known = static_cast<int>(config.lcm_steps * strength);
  if (count > known) {
    fail<RequestError>(
        "The lcm scheduler has only {} steps{}, and {} were asked for. Ask for fewer.", known,
        strength < 1 ? " at this strength" : "", count);
  }
  std::vector<double> timesteps;
  for (int i = 0; i < count; ++i) {
    const int timestep = (known - static_cast<int>(i * (1.0 * known / count))) *
                             (kTrainingSteps / config.lcm_steps) -
                         1;
    timesteps.push_back(timestep);
  }
  return timesteps;
}

// Spaces the seventh roots of the levels evenly.
void respace_as_karras(std::vector<Step>& steps, const TrainingLevels& levels, bool is_dpm) {
  constexpr double kPower = 7;
  const double first =
      portable::exp(portable::log((is_dpm ? levels.at(kLast) : steps.front().at).sigma) / kPower);
  const double last =
      portable::exp(portable::log((is_dpm ? levels.at(0) : steps.back().at).sigma) / kPower);
  for (size_t i = 0; i < steps.size(); ++i) {
    const double share =
        static_cast<double>(i) / static_cast<double>(std::max<size_t>(steps.size() - 1, 1));
    const Level level{portable::exp(kPower * portable::log(first + share * (last - first)))};
    const double timestep = levels.timestep_of(level.sigma);
    steps[i] = {is_dpm ? std::nearbyint(timestep) : timestep, level, level, {}};
  }
}

// PNDM and DDIM step down by a fixed stride, wherever the next timestep is.
void aim_by_stride(std::vector<Step>& steps, const SchedulerConfig& config,
                   const TrainingLevels& levels, int stride) {
  for (Step& step : steps) {
    step.to =
        step.timestep < stride && config.ends_clean ? Level{0} : levels.at(step.timestep - stride);
  }
  if (config.method == Method::pndm && steps.size() > 1) {
    steps[1].from = levels.at(steps[1].timestep + stride);
    steps[1].to = steps[1].at;
  }
}

}  // namespace

Schedule make_schedule(const SchedulerConfig& config, int steps, double strength) {
  const TrainingLevels levels(config);
  const Method method = config.method;
  std::vector<double> timesteps =
      method == Method::lcm ? lcm_timesteps(config, steps, config.lcm_spreads_steps ? strength : 1)
                            : spaced_timesteps(config, steps);
  if (method == Method::pndm && steps > 1) timesteps.insert(timesteps.begin() + 1, timesteps[1]);

  Schedule schedule{{}, 1};
  std::vector<Step>& list = schedule.steps;
  for (const double timestep : timesteps)
    list.push_back({timestep, levels.at(timestep), levels.at(timestep), {}});
  if (config.karras) respace_as_karras(list, levels, method == Method::dpm_2m);
  if ((method == Method::euler || method == Method::euler_ancestral) &&
      config.spacing != Spacing::leading) {
    schedule.first_noise = list.front().at.noise();
  }

  const int kept = config.lcm_spreads_steps ? steps : static_cast<int>(steps * strength);
  if (kept < 1) {
    fail<RequestError>("A strength of {} leaves none of the {} steps. Raise either.", strength,
                       steps);
  }
  list.erase(list.begin(), list.begin() + (steps - kept));
  for (size_t i = 0; i + 1 < list.size(); ++i) list[i].to = list[i + 1].at;
  if (method == Method::pndm || method == Method::ddim)
    aim_by_stride(list, config, levels, kTrainingSteps / steps);
  return schedule;
}

}  // namespace tandem::diffusion
