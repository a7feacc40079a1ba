#include <climits>

#include "cli/flags/flag_values.h"
#include "cli/flags/recipe_flags.h"
#include "cli/terminal.h"
#include "hub/resolve.h"
#include "train/run.h"

namespace tandem::cli {
namespace {

constexpr int kUsualEpochs = 5;

class DraftTrain : public Command {
 public:
  void declare(Flags& flags) override {
    recipe_flags_.declare(flags, /*needs_data=*/true);
    flags.add("-o,--output", folder_, "For the draft; a run that it holds is resumed", "DIR")
        .required = true;
    flags.add("--minutes", minutes_, "Fit the run to this long; else it takes 5 epochs", "N");
    flags.add("--steps", steps_, "Or to this many steps", "N");
    flags.add("--schedule", schedule_, "How the rate falls: linear by default").choices = {
        "linear", "cosine", "constant"};
    flags.add("--checkpoint-steps", checkpoint_steps_, "Save this often; else each minute", "N");
    flags.add("--json", json_, "Print one JSON object");
  }

  void run() override {
    train::Recipe recipe = recipe_flags_.recipe();
    train::RunOptions options;
    options.folder = folder_;
    options.seconds = read_minutes(minutes_);
    options.steps = read_count("--steps", steps_, 1, INT_MAX);
    options.checkpoint_steps = read_count("--checkpoint-steps", checkpoint_steps_, 1, INT_MAX);
    if (schedule_ == "cosine") options.schedule = train::Schedule::cosine;
    if (schedule_ == "constant") options.schedule = train::Schedule::constant;
    if (!recipe.epochs && !minutes_ && !steps_) recipe.epochs = kUsualEpochs;

    const train::Ranks ranks = train::Ranks::of_launcher();
    const EngineHost host(recipe_flags_.engine);
    const auto target = Checkpoint::open(resolve_model(recipe_flags_.model, Need::weights));
    train::Trainer trainer(std::move(recipe), *target, host.device(), ranks);
    const InterruptGuard guard(InterruptGuard::Waits::resume);
    const InterruptGuard termination_guard(InterruptGuard::Waits::resume, SIGTERM);
    const InterruptGuard hangup_guard(InterruptGuard::Waits::resume, SIGHUP);
    options.interrupted = &InterruptGuard::interrupted();
    const train::RunResult result = train::run_training(trainer, ranks, options);
    if (!ranks.leads()) return;
    if (!result.complete) {
      fail("interrupted, and saved after step {}. Run the same command to go on.", result.steps);
    }
    report(result);
  }

 private:
  void report(const train::RunResult& result) const {
    const train::Record last = result.last.value_or(train::Record());
    print(json_ ? fmt::format(R"({{"steps":{},"seconds":{},"loss":{},"acceptance_length":{}}})"
                              "\n",
                              result.steps, result.seconds, last.loss, last.acceptance_length)
                : fmt::format("{} steps in {:.1f} minutes: loss {:.3f}, acceptance length {:.2f}. "
                              "{} shows the run.\nUse the draft with --draft {}\n",
                              result.steps, result.seconds / 60, last.loss, last.acceptance_length,
                              result.plot.string(), folder_));
  }

  RecipeFlags recipe_flags_;
  std::string folder_;
  std::optional<double> minutes_;
  std::optional<int64_t> steps_;
  std::optional<std::string> schedule_;
  std::optional<int64_t> checkpoint_steps_;
  bool json_ = false;
};

const Registration<DraftTrain> kDraftTrain("draft train", "Train a draft, or resume its training");

}  // namespace
}  // namespace tandem::cli
