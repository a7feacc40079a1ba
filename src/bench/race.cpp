#include "bench/race.h"

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "bench/statistics.h"

namespace tandem::bench {
namespace {

constexpr const char* kPerCpuSecond = ".requests_per_cpu_s";

using Samples = std::map<std::string, std::vector<double>>;

Samples latencies_of(const Round& round) {
  Samples samples;
  for (const Answer& answer : round.answers) {
    samples["ttft_ms"].push_back(milliseconds(answer.arrivals.front() - answer.sent));
    samples["request_ms"].push_back(milliseconds(answer.ended - answer.sent));
    for (size_t i = 1; i < answer.arrivals.size(); ++i) {
      samples["itl_ms"].push_back(milliseconds(answer.arrivals[i] - answer.arrivals[i - 1]));
    }
  }
  return samples;
}

void warn_if_cached(const std::string& name, const Workload& workload, const Round& round) {
  int64_t computed = 0;
  for (const Answer& answer : round.answers)
    computed += answer.prompt_tokens - answer.cached_tokens;
  if (2 * computed < int64_t{workload.clients} * workload.turns * workload.prompt) {
    log::warn("{}: a cache answered most of the new prompt tokens. Use another --seed.", name);
  }
}

Round play_metered(const Workload& workload, const Prompts& prompts, const Target& target,
                   const std::function<double()>& cpu_seconds) {
  const double before = cpu_seconds ? cpu_seconds() : 0;
  Round round = play(workload, prompts, target);
  if (cpu_seconds) round.cpu_seconds = cpu_seconds() - before;
  return round;
}

class Rounds {
 public:
  Rounds(const Race& race, const RaceOptions& options)
      : race_(race), options_(options), random_(options.seed) {}

  Step next(bool measured) {
    Step step;
    Aggregate total;
    for (const Workload& workload : options_.workloads) {
      const Prompts prompts = draw_prompts(workload, race_.vocabulary, random_);
      const Round round = play_metered(workload, prompts, race_.own, race_.own_cpu);
      if (race_.observe) race_.observe(workload, round, measured);
      const double speed = record(workload.name, workload, round, measured, step);
      total.seconds += round.seconds;
      total.tokens += static_cast<double>(workload.measured_tokens());
      std::string line = fmt::format("{:.1f} tokens/s", speed);
      if (race_.rival) {
        const double rival =
            record(std::string(kRivalPrefix) + workload.name, workload,
                   play_metered(workload, prompts, race_.rival, race_.rival_cpu), measured, step);
        step[workload.name + ".ratio"] = speed / rival;
        line += fmt::format(" against {:.1f}", rival);
      }
      log::info("{}, {}: {}", measured ? fmt::format("round {}", done_ + 1) : "warm-up",
                workload.name, line);
    }
    done_ += measured ? 1 : 0;
    step[kStepMs] = 1000 * total.seconds;
    step[kTokensPerSecond] = total.tokens_per_second();
    return step;
  }

  [[nodiscard]] Json percentiles() const {
    Json all = Json::object();
    for (const auto& [name, values] : latencies_) {
      all[name] = {{"p50", percentile(values, 50)},
                   {"p90", percentile(values, 90)},
                   {"p99", percentile(values, 99)},
                   {"max", percentile(values, 100)},
                   {"count", values.size()}};
    }
    return all;
  }

 private:
  double record(const std::string& name, const Workload& workload, const Round& round,
                bool measured, Step& step) {
    warn_if_cached(name, workload, round);
    for (const auto& [kind, values] : latencies_of(round)) {
      const std::string metric = fmt::format("{}.{}", name, kind);
      step[metric] = summarize(values).mean;
      if (measured) std::ranges::copy(values, std::back_inserter(latencies_[metric]));
    }
    if (round.cpu_seconds > 0) {
      step[name + kPerCpuSecond] = static_cast<double>(round.answers.size()) / round.cpu_seconds;
    }
    return step[name + ".tokens_per_s"] =
               static_cast<double>(workload.measured_tokens()) / round.seconds;
  }

  const Race& race_;
  const RaceOptions& options_;
  std::mt19937_64 random_;
  Samples latencies_;
  int done_ = 0;
};

std::string median_and_range(const Json& statistics, int decimals) {
  return fmt::format("{1:.{0}f} ({2:.{0}f} to {3:.{0}f})", decimals,
                     statistics["median"].get<double>(), statistics["min"].get<double>(),
                     statistics["max"].get<double>());
}

std::string describe_speeds(const Json& result) {
  const Json& timing = result["timing"];
  std::string lines;
  bool raced = false;
  for (const Json& entry : result["config"]["workloads"]) {
    const Workload workload = parse_workload(entry.get<std::string>());
    const std::string speed = workload.name + ".tokens_per_s";
    lines += fmt::format("{:<16}{:<8}{:>28}", workload.name,
                         workload.measures_prompts() ? "prompt" : "output",
                         median_and_range(timing[speed], 1));
    raced = timing.contains(workload.name + ".ratio");
    if (raced) {
      lines += fmt::format("{:>28}{:>22}",
                           median_and_range(timing[std::string(kRivalPrefix) + speed], 1),
                           median_and_range(timing[workload.name + ".ratio"], 2));
    }
    lines += "\n";
  }
  return fmt::format("{:<16}{:<8}{:>28}{}\n{}", "workload", "counts", "tokens/s: median (range)",
                     raced ? fmt::format("{:>28}{:>22}", "rival", "ratio") : "", lines);
}

}  // namespace

Json run_race(const Race& race, const RaceOptions& options, const Json& provenance, Json config) {
  Rounds rounds(race, options);
  const std::vector<Step> steps =
      measure_steps(options.rounds, [&](bool measured) { return rounds.next(measured); });
  for (const Workload& workload : options.workloads) {
    config["workloads"].push_back(workload.describe());
  }
  config["seed"] = options.seed;
  if (options.note) config["note"] = *options.note;
  Json result = make_result(provenance, std::move(config), Json::object(), options.rounds, steps);
  result["latency"] = rounds.percentiles();
  return result;
}

std::string describe_race(const Json& result) {
  std::string text = describe_speeds(result);
  text += fmt::format("\n{:<36}{:>11}{:>11}{:>11}{:>11}\n", "latency", "p50", "p90", "p99", "max");
  for (const auto& [name, values] : result["latency"].items()) {
    text += fmt::format("{:<36}", name);
    for (const char* key : {"p50", "p90", "p99", "max"}) {
      text += fmt::format("{:>11.1f}", values[key].get<double>());
    }
    text += "\n";
  }
  if (!result["memory"].empty()) text += "\n";
  for (const auto& [name, statistics] : result["timing"].items()) {
    if (!name.ends_with(kPerCpuSecond)) continue;
    text += fmt::format("{:<36}{:>33}\n", name, median_and_range(statistics, 1));
  }
  for (const auto& [name, mib] : result["memory"].items()) {
    text += fmt::format("{:<36}{:>11.1f}\n", name, mib.get<double>());
  }
  return text;
}

}  // namespace tandem::bench
