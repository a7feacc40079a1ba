#include "bench/harness.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "bench/statistics.h"

namespace tandem::bench {
namespace {

Json timing_of(std::span<const Step> steps) {
  std::map<std::string, std::vector<double>> metrics;
  for (const Step& step : steps) {
    for (const auto& [name, value] : step) metrics[name].push_back(value);
  }
  Json timing = Json::object();
  for (const auto& [name, values] : metrics) {
    const Statistics s = summarize(values);
    timing[name] = {{"mean", s.mean}, {"std", s.std},       {"min", s.min},
                    {"max", s.max},   {"median", s.median}, {"count", s.count}};
  }
  return timing;
}

}  // namespace

std::vector<Step> measure_steps(StepCounts counts,
                                const std::function<std::optional<Step>(bool measured)>& next) {
  std::vector<Step> steps;
  const int wanted = counts.warmup + counts.measured;
  for (int index = 0; index < wanted; ++index) {
    const bool measured = index >= counts.warmup;
    std::optional<Step> step = next(measured);
    if (!step) {
      fail("dataset exhausted: got {}, requested {}. Give more data, or ask for fewer steps.",
           index, wanted);
    }
    if (measured) steps.push_back(std::move(*step));
  }
  return steps;
}

Aggregate aggregate(std::span<const Step> steps) {
  Aggregate total;
  for (const Step& step : steps) {
    const double seconds = step.at(kStepMs) / 1000;
    total.seconds += seconds;
    total.tokens += step.at(kTokensPerSecond) * seconds;
  }
  return total;
}

Json make_result(const Json& provenance, Json config, const Json& memory, StepCounts counts,
                 std::span<const Step> steps) {
  config["warmup_steps"] = counts.warmup;
  config["measured_steps"] = counts.measured;
  Json per_step = Json::array();
  for (const Step& step : steps) {
    Json entry{{"step", per_step.size()}};
    for (const auto& [name, value] : step) entry[name] = value;
    per_step.push_back(std::move(entry));
  }
  const Aggregate total = aggregate(steps);
  return {{"benchmark_version", kResultVersion},
          {"provenance", provenance},
          {"config", std::move(config)},
          {"memory", memory},
          {"timing", timing_of(steps)},
          {"aggregate",
           {{"measured_time_s", total.seconds},
            {"rank0_tokens", total.tokens},
            {"effective_rank0_tokens_per_s", total.tokens_per_second()}}},
          {"per_step", std::move(per_step)}};
}

std::string timing_table(const Json& result, std::span<const char* const> metrics) {
  constexpr std::array kColumns{"mean", "std", "min", "median", "max"};
  std::string text = fmt::format("{:<14}", "");
  for (const char* column : kColumns) text += fmt::format("{:>11}", column);
  for (const char* name : metrics) {
    text += fmt::format("\n{:<14}", name);
    for (const char* column : kColumns) {
      text += fmt::format("{:>11.1f}", result["timing"][name][column].get<double>());
    }
  }
  return text;
}

std::string to_text(const Json& result) {
  return result.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace tandem::bench
