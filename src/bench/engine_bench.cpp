#include "bench/engine_bench.h"

#include <nlohmann/json.hpp>

#include <climits>

#include "bench/ceilings.h"
#include "bench/provenance.h"
#include "runtime/graph/ops.h"

namespace tandem::bench {
namespace {

struct Work {
  double bytes = 0;
  double int8_operations = 0;
  double float_operations = 0;

  void add(const Work& unit, double count) {
    bytes += count * unit.bytes;
    int8_operations += count * unit.int8_operations;
    float_operations += count * unit.float_operations;
  }
};

// The least work that a model has to do for each of these units.
struct UnitWork {
  Work step;    // One step's read of the weights.
  Work row;     // A token through the layers.
  Work output;  // A row of logits.
  struct Attention {
    Work key;     // A token attending to one position.
    Work cached;  // A stream reading one position.
  };
  std::map<int, Attention> by_window;  // Each entry sums the layers with that window.
};

UnitWork unit_work(const Model& model) {
  UnitWork units;
  const Graph& graph = model.graph();
  for (const Node& node : graph.nodes) {
    const OpCost op = cost_of(node, graph);
    units.step.bytes += op.weight_bytes * op.active_share;
    units.output.bytes += op.sequence_bytes;
    Work& work = (node.flags & TANDEM_OUTPUT_ROWS) != 0 ? units.output : units.row;
    (op.integer ? work.int8_operations : work.float_operations) += op.row_operations;
    auto& [key, cached] = units.by_window[node.mask == TANDEM_MASK_WINDOW ? node.window : INT_MAX];
    (op.integer ? key.int8_operations : key.float_operations) += op.key_operations;
    cached.bytes += op.key_bytes;
  }
  return units;
}

// Returns the total number of positions that the tokens [begin, end) attend to.
double keys_between(double begin, double end, double window) {
  const auto keys_before = [&](double position) {
    const double growing = std::min(position, window);
    return growing * (growing + 1) / 2 + (position - growing) * window;
  };
  return keys_before(end) - keys_before(begin);
}

void add_round(const UnitWork& units, const Workload& workload, const Round& round, Work& work) {
  for (const Answer& answer : round.answers) {
    const int end = answer.prompt_tokens + workload.output - 1;
    work.add(units.row, end - answer.cached_tokens);
    work.add(units.output, workload.output);
    // A shared prefix has to be read only once for all the clients.
    const double shared = workload.prefix * (1 - 1.0 / workload.clients);
    for (const auto& [window, attention] : units.by_window) {
      work.add(attention.key, keys_between(answer.cached_tokens, end, window));
      work.add(attention.cached, keys_between(answer.prompt_tokens - shared, end - shared, window));
    }
  }
}

Answer complete(Engine& engine, std::span<const TokenId> prompt, int output_tokens) {
  GenerationRequest request;
  request.prompt.assign(prompt.begin(), prompt.end());
  request.sampling.temperature = 0;
  request.max_tokens = output_tokens;
  Answer answer;
  answer.sent = Clock::now();
  const GenerationSummary summary = generate(
      engine, std::move(request), [&](const auto&) { answer.arrivals.push_back(Clock::now()); });
  answer.ended = Clock::now();
  answer.prompt_tokens = summary.prompt_tokens;
  answer.cached_tokens = summary.cached_tokens;
  return answer;
}

void check_room(const Engine& engine, const Workload& workload) {
  const int needed = workload.longest_prompt() + workload.output;
  if (needed <= engine.context_length()) return;
  fail(
      "the workload '{}' needs a context of {} tokens, and the model has {}. Lower the sizes in "
      "--workload {}.",
      workload.name, needed, engine.context_length(), workload.describe());
}

// The rates are in units of 10^9 per second.
Json rates(std::optional<double> bytes, std::optional<double> int8, std::optional<double> floats) {
  return {{"gb_per_s", bytes ? Json(*bytes / 1e9) : Json()},
          {"int8_gop_per_s", int8 ? Json(*int8 / 1e9) : Json()},
          {"f32_gflop_per_s", floats ? Json(*floats / 1e9) : Json()}};
}

Json utilization(const Work& rate, const Ceilings& ceilings) {
  Json entry = rates(rate.bytes, rate.int8_operations, rate.float_operations);
  entry["bandwidth_share"] = ceilings.bytes ? Json(rate.bytes / *ceilings.bytes) : Json();
  entry["arithmetic_share"] = nullptr;
  // Both kinds of arithmetic use the same execution units, so their shares add up.
  if (ceilings.int8_operations && ceilings.float_operations) {
    entry["arithmetic_share"] = rate.int8_operations / *ceilings.int8_operations +
                                rate.float_operations / *ceilings.float_operations;
  }
  return entry;
}

std::string describe_rates(std::string_view name, const Json& entry) {
  std::string line = fmt::format("{:<16}", name);
  for (const auto& [key, value] : entry.items()) {
    if (value.is_null()) {
      line += fmt::format("{:>13}", "unknown");
    } else if (key.ends_with("share")) {
      line += fmt::format("{:>12.0f}%", 100 * value.get<double>());
    } else {
      line += fmt::format("{:>13.1f}", value.get<double>());
    }
  }
  return line + "\n";
}

}  // namespace

Json bench_engine(Engine& engine, const Device& device, const RaceOptions& options, Json config) {
  for (const Workload& workload : options.workloads) check_room(engine, workload);
  const UnitWork units = unit_work(engine.model());
  // Each workload's work, and the seconds that it took.
  std::map<std::string, std::pair<Work, double>> totals;
  uint64_t steps_before = 0;

  Race race;
  race.vocabulary = engine.model().info().vocab_size;
  race.own = [&]() -> Client {
    return [&](auto prompt, int output) { return complete(engine, prompt, output); };
  };
  race.observe = [&](const Workload& workload, const Round& round, bool measured) {
    const EngineStats stats = engine.stats();
    const uint64_t all_steps = stats.replayed_steps + stats.eager_steps;
    const uint64_t steps = all_steps - std::exchange(steps_before, all_steps);
    if (!measured) return;
    auto& [work, seconds] = totals[workload.name];
    work.add(units.step, static_cast<double>(steps));
    add_round(units, workload, round, work);
    seconds += round.seconds;
  };
  config["threads"] = device.pool->size();
  config["kv_bytes"] = engine.kv_bytes();
  config["profiled"] = device.profiler != nullptr;
  config["model_description"] = engine.model().describe();
  Json origin = provenance(device.packs.front()->name());
  if (const auto gpu = device.packs.front()->describe_device()) {
    origin["cuda_version"] = gpu->runtime_version;
    config["device"] = gpu->name;
  }
  Json result = run_race(race, options, origin, std::move(config));
  // Memory is read before the ceilings are measured, because their buffer would count.
  result["memory"] = {{"peak_allocated_mb", peak_resident_mib("self")},
                      {"peak_reserved_mb", static_cast<double>(engine.memory_bytes()) / (1 << 20)}};

  const Ceilings ceilings = measure_ceilings(device);
  result["ceilings"] = rates(ceilings.bytes, ceilings.int8_operations, ceilings.float_operations);
  for (const Workload& workload : options.workloads) {
    const auto& [work, seconds] = totals.at(workload.name);
    Work rate;
    rate.add(work, 1 / seconds);
    result["utilization"][workload.name] = utilization(rate, ceilings);
  }
  return result;
}

std::string describe_engine_result(const Json& result) {
  std::string text = describe_race(result);
  text += fmt::format("\n{:<16}{:>13}{:>13}{:>13}{:>13}{:>13}\n", "", "GB/s", "int8 GOP/s",
                      "f32 GFLOP/s", "bandwidth", "arithmetic");
  text += describe_rates("this machine", result["ceilings"]);
  for (const auto& [name, entry] : result["utilization"].items()) {
    text += describe_rates(name, entry);
  }
  return text;
}

}  // namespace tandem::bench
