#include "bench/compare.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "bench/race.h"

namespace tandem::bench {
namespace {

constexpr size_t kCommitLength = 12;

// Any other setting that differs is named by its key.
constexpr std::pair<std::string_view, std::string_view> kLabels[] = {
    {"speculator_type", "Speculator type"}, {"hidden_size", "Hidden size"},
    {"total_seq_len", "Sequence length"},   {"num_gpus_used", "GPU count"},
    {"fsdp_shard", "FSDP shard"},           {"optimizer", "Optimizer"},
    {"hidden_states_dtype", "Dtype"}};

// These say how a run was sampled or filed, not what was measured.
constexpr std::string_view kIncidental[] = {"seed", "warmup_steps", "measured_steps", "note"};

void check_version(const JsonValue& result) {
  if (!result.is_object() || !result["timing"].is_object()) {
    fail("{}: not a benchmark result. Make one with 'tandem bench ... -o FILE'.",
         result.file_name());
  }
  const JsonValue version = result["benchmark_version"];
  if (!version.string().value_or("").starts_with("1.")) version.refuse("Use a newer tandem.");
}

Comparison::Side side_of(const JsonValue& result) {
  const JsonValue provenance = result["provenance"];
  const std::string commit = provenance["git_sha"].string().value_or("unknown");
  return {printable(result.file_name(), 4096),
          printable(commit.substr(0, kCommitLength)) +
              (provenance["git_modified"].boolean().value_or(false) ? " (modified)" : "")};
}

std::set<std::string> keys_of(const JsonValue& a, const JsonValue& b) {
  std::set<std::string> keys;
  for (const JsonValue* object : {&a, &b}) {
    for (const auto& [key, value] : object->members()) keys.insert(key);
  }
  return keys;
}

std::string text_of(const JsonValue& value) { return value.is_set() ? value.text() : "none"; }

std::string first_gpu(const JsonValue& result) {
  const auto gpus = result["provenance"]["gpu_info"].items();
  return gpus.empty() ? "none" : text_of(gpus.front()["name"]);
}

std::vector<std::string> list_differences(const JsonValue& a, const JsonValue& b) {
  std::vector<std::string> warnings;
  const auto check = [&](std::string_view label, const std::string& x, const std::string& y) {
    if (x == y) return;
    warnings.push_back(
        fmt::format("{}: {} vs {}", printable(label), printable(x, 500), printable(y, 500)));
  };
  for (const auto& [key, label] :
       {std::pair("cpu", "CPU"), {"physical_cores", "Cores"}, {"pack", "Pack"}}) {
    check(label, text_of(a["provenance"][key]), text_of(b["provenance"][key]));
  }
  check("GPU", first_gpu(a), first_gpu(b));
  for (const std::string& key : keys_of(a["config"], b["config"])) {
    if (std::ranges::count(kIncidental, key) > 0) continue;
    const auto* known =
        std::ranges::find(kLabels, key, [](const auto& pair) { return pair.first; });
    check(known == std::end(kLabels) ? key : known->second, text_of(a["config"][key]),
          text_of(b["config"][key]));
  }
  return warnings;
}

double required_number(const JsonValue& value) {
  const std::optional<double> number = value.number();
  if (!number) value.expect("a number");
  return *number;
}

Statistics one_value(double value) { return summarize({value}); }

Statistics read_statistics(const JsonValue& entry) {
  Statistics statistics = one_value(required_number(entry["mean"]));
  statistics.count = std::max<int64_t>(1, entry["count"].integer().value_or(1));
  if (statistics.count > 1) statistics.std = entry["std"].number().value_or(0);
  return statistics;
}

std::optional<double> read_throughput(const JsonValue& result) {
  if (const auto stated = result["aggregate"]["effective_rank0_tokens_per_s"].number()) {
    return stated;
  }
  std::vector<Step> steps;
  for (const JsonValue& step : result["per_step"].items()) {
    steps.push_back({{kStepMs, required_number(step[kStepMs])},
                     {kTokensPerSecond, required_number(step[kTokensPerSecond])}});
  }
  if (steps.empty()) return std::nullopt;
  return aggregate(steps).tokens_per_second();
}

// A key that only one side has becomes a warning.
std::vector<Change> pair_up(const JsonValue& a, const JsonValue& b,
                            Statistics (*read)(const JsonValue&),
                            std::vector<std::string>& warnings) {
  std::vector<Change> changes;
  for (const std::string& key : keys_of(a, b)) {
    if (a[key].is_set() && b[key].is_set()) {
      changes.push_back({printable(key), read(a[key]), read(b[key])});
    } else if (a[key].is_set() || b[key].is_set()) {
      warnings.push_back(fmt::format("{}: {}", printable(key),
                                     a[key].is_set() ? "measured vs none" : "none vs measured"));
    }
  }
  return changes;
}

// Returns 1 if more is better, -1 if less is better, and 0 for a metric that never counts as a
// regression.
int direction(std::string_view name) {
  if (name.starts_with(kRivalPrefix)) return 0;
  if (name.ends_with("_per_s") || name.ends_with("_per_cpu_s") || name.ends_with("ratio")) return 1;
  return name.ends_with("_ms") || name.ends_with("_mb") ? -1 : 0;
}

}  // namespace

double Change::percent() const {
  return baseline.mean == 0 ? 0 : 100 * difference() / baseline.mean;
}

std::vector<Change> Comparison::regressions(double percent) const {
  std::vector<Change> worse;
  for (const auto* changes : {&metrics, &memory}) {
    std::ranges::copy_if(*changes, std::back_inserter(worse), [&](const Change& change) {
      return -direction(change.name) * change.percent() > percent && !change.is_noise();
    });
  }
  return worse;
}

Comparison compare(const JsonValue& baseline, const JsonValue& candidate) {
  check_version(baseline);
  check_version(candidate);
  Comparison result;
  result.baseline = side_of(baseline);
  result.candidate = side_of(candidate);
  result.warnings = list_differences(baseline, candidate);
  result.metrics =
      pair_up(baseline["timing"], candidate["timing"], read_statistics, result.warnings);
  if (result.metrics.empty()) {
    fail("{} and {} have no metric in common. Compare two runs of one benchmark.",
         result.baseline.path, result.candidate.path);
  }
  for (const char* group : {"timing", "memory"}) {
    for (const auto& [name, value] : baseline[group].members()) {
      if (value.is_set() && !candidate[group][name].is_set() && direction(name) != 0) {
        result.dropped.push_back(printable(name));
      }
    }
  }
  result.memory = pair_up(
      baseline["memory"], candidate["memory"],
      [](const JsonValue& value) { return one_value(required_number(value)); }, result.warnings);
  const auto before = read_throughput(baseline);
  const auto after = read_throughput(candidate);
  if (before && after) result.throughput = {"throughput", one_value(*before), one_value(*after)};
  return result;
}

}  // namespace tandem::bench
