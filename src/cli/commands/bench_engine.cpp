#include <nlohmann/json.hpp>

#include "base/log.h"
#include "bench/engine_bench.h"
#include "cli/flags/bench_flags.h"
#include "cli/flags/engine_flags.h"
#include "hub/resolve.h"

namespace tandem::cli {
namespace {

class BenchEngine : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add_model(model_);
    bench_flags_.declare(flags);
    engine_flags_.declare(flags);
  }

  void run() override {
    const bench::RaceOptions race = bench_flags_.options();
    // Random prompts get repetitive answers, which speculative decoding would make look fast.
    engine_flags_.draft = engine_flags_.draft.value_or("off");
    EngineOptions options = engine_flags_.options();
    options.max_sequences = std::ranges::max(race.workloads, {}, &bench::Workload::clients).clients;
    if (engine_flags_.chat_template) log::warn("prompts are token ids, without --chat-template.");
    EngineHost host(engine_flags_);
    const auto engine =
        host.load(*Checkpoint::open(resolve_model(model_, Need::weights)), model_, options);
    const bench::Json result = bench::bench_engine(*engine, host.device(), race,
                                                   {{"benchmark", "engine"},
                                                    {"model", model_},
                                                    {"eager", options.eager},
                                                    {"draft", engine_flags_.draft.value_or("")}});
    bench_flags_.report(result, bench::describe_engine_result(result));
  }

 private:
  std::string model_;
  BenchFlags bench_flags_;
  EngineFlags engine_flags_;
};

const Registration<BenchEngine> kBenchEngine(
    "bench engine", "Measure a model's speed, and its share of what the machine can do");

}  // namespace
}  // namespace tandem::cli
