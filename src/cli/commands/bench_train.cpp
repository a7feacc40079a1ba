#include <nlohmann/json.hpp>

#include "bench/train_bench.h"
#include "cli/flags/bench_flags.h"
#include "cli/flags/flag_values.h"
#include "cli/flags/recipe_flags.h"
#include "hub/resolve.h"

namespace tandem::cli {
namespace {

constexpr bench::StepCounts kUsualTrainingCounts{.warmup = 2, .measured = 10};

class BenchTrain : public Command {
 public:
  void declare(Flags& flags) override {
    recipe_flags_.declare(flags, /*needs_data=*/false);
    flags.add("--synthetic", synthetic_, "Repeat one batch of noise, as without --data");
    flags.add("--steps,--measured-steps", steps_, "How many to measure: 10 by default", "N");
    flags.add("--warmup,--warmup-steps", warmup_, "How many to drop before them: 2 by default",
              "N");
    result_flags_.declare(flags);
  }

  void run() override {
    train::Recipe recipe = recipe_flags_.recipe();
    if (synthetic_ && recipe.data) fail<UsageError>("--synthetic takes no --data. Give one.");
    recipe.epochs = recipe.epochs.value_or(1);
    bench::StepCounts counts = kUsualTrainingCounts;
    read_count("--steps", steps_, 1, kMostRounds, counts.measured);
    read_count("--warmup", warmup_, 0, kMostRounds, counts.warmup);

    const train::Ranks ranks = train::Ranks::of_launcher();
    if (ranks.leads()) result_flags_.check();
    const EngineHost host(recipe_flags_.engine);
    const auto target = Checkpoint::open(resolve_model(recipe_flags_.model, Need::weights));
    train::Trainer trainer(std::move(recipe), *target, host.device(), ranks);
    const bench::Json result = bench::bench_train(trainer, ranks, host.device(), counts);
    if (ranks.leads()) result_flags_.report(result, bench::describe_train_result(result));
  }

 private:
  RecipeFlags recipe_flags_;
  bool synthetic_ = false;
  std::optional<int64_t> steps_;
  std::optional<int64_t> warmup_;
  ResultFlags result_flags_;
};

const Registration<BenchTrain> kBenchTrain("bench train",
                                           "Measure the steps of a draft's training");

}  // namespace
}  // namespace tandem::cli
