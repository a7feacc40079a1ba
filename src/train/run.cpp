#include "train/run.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/log.h"
#include "base/progress_bar.h"
#include "train/run_folder.h"

namespace tandem::train {
namespace {

constexpr double kWarmUp = 0.01;
constexpr double kValidations = 10;
constexpr double kCheckpointSeconds = 60;

// cos(pi / 2 * x) for x in [0, 1], without libm, whose last bits differ between machines.
double quarter_cosine(double x) {
  const double square = x * x * 2.4674011002723395;
  double sum = 1;
  for (int n = 16; n > 0; n -= 2) sum = 1 - sum * square / (n * (n - 1));
  return sum;
}

std::string describe_limits(const Trainer& trainer, const RunOptions& options) {
  std::vector<std::string> limits;
  if (const auto epochs = trainer.recipe().epochs)
    limits.push_back(fmt::format("--epochs {}", *epochs));
  if (options.steps) limits.push_back(fmt::format("--steps {}", *options.steps));
  if (options.seconds) limits.push_back(fmt::format("--minutes {:g}", *options.seconds / 60));
  return fmt::to_string(fmt::join(limits, " "));
}

class Run {
 public:
  Run(Trainer& trainer, const Ranks& ranks, const RunOptions& options)
      : trainer_(trainer),
        ranks_(ranks),
        options_(options),
        folder_(options.folder, std::to_string(static_cast<int>(options.schedule)),
                describe_limits(trainer, options)) {
    if (ranks.leads()) lock_.emplace(options.folder);
    progress_ = folder_.resume(trainer);
    seconds_before_ = saved_at_ = progress_.seconds;
    total_steps_ = std::min<int64_t>(trainer.total_steps().value_or(INT64_MAX),
                                     options.steps.value_or(INT32_MAX));
    // This also stops the leader from saving while another rank is reading.
    std::array steps{static_cast<double>(trainer.steps_done())};
    ranks.sum(steps);
    if (steps[0] != static_cast<double>(trainer.steps_done() * ranks.size())) {
      fail("the ranks found different checkpoints. Give -o a folder that all of them see.");
    }
    if (!ranks.leads()) return;
    log::info("training {}", trainer.describe());
    if (trainer.steps_done() > 0) log::info("resuming after step {}", trainer.steps_done());
  }

  RunResult finish() {
    ProgressBar bar(done());
    while (done() < 1 && !interrupted_) {
      const double before = done();
      const double next = std::max(before + last_stride_, share_of(trainer_.steps_done() + 1));
      const std::optional<Record> record = trainer_.step(rate_at(options_.schedule, before, next));
      if (!record) break;
      progress_.records.push_back(*record);
      agree_on_clock();
      last_stride_ = options_.seconds ? done() - before : 0;
      if (std::floor(kValidations * done()) > std::floor(kValidations * before)) validate();
      if (ranks_.leads()) {
        bar.show(done(),
                 fmt::format("step {}, loss {:.3f}, acceptance length {:.2f}, {:.0f} tokens/s",
                             record->step, record->loss, record->acceptance_length,
                             record->profile.value_or(Profile()).tokens_per_s()));
      }
      save_if(checkpoint_is_due() && done() < 1);
    }
    save_if(true);
    RunResult result{
        trainer_.steps_done(), progress_.seconds, done() >= 1, {}, folder_.plot_file()};
    if (!progress_.records.empty()) result.last = progress_.records.back();
    return result;
  }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] double share_of(int64_t steps) const {
    return static_cast<double>(steps) / static_cast<double>(total_steps_);
  }

  [[nodiscard]] double done() const {
    return std::max(share_of(trainer_.steps_done()),
                    options_.seconds ? progress_.seconds / *options_.seconds : 0);
  }

  // Every rank adopts the leader's clock, and stops if any rank got Ctrl-C.
  void agree_on_clock() {
    const double seconds =
        seconds_before_ + std::chrono::duration<double>(Clock::now() - start_).count();
    const bool interrupted = options_.interrupted != nullptr && *options_.interrupted;
    std::array sums{ranks_.leads() ? seconds : 0, interrupted ? 1.0 : 0};
    ranks_.sum(sums);
    progress_.seconds = sums[0];
    interrupted_ = sums[1] > 0;
  }

  void validate() {
    const std::optional<Record> record = trainer_.validate();
    if (!record) return;
    progress_.records.push_back(*record);
    if (!ranks_.leads()) return;
    log::info(
        "step {}: on held-out samples, loss {:.3f}, first token {:.0f}% right, acceptance "
        "length {:.2f}",
        record->step, record->loss, 100 * record->first_share, record->acceptance_length);
  }

  [[nodiscard]] bool checkpoint_is_due() const {
    if (options_.checkpoint_steps) return trainer_.steps_done() % *options_.checkpoint_steps == 0;
    return progress_.seconds - saved_at_ >= kCheckpointSeconds;
  }

  // The leader decides, and the others hand it their shards.
  void save_if(bool is_due) {
    if (is_due && ranks_.leads()) save();
    trainer_.draft().shards().serve();
  }

  void save() {
    const Clock::time_point start = Clock::now();
    folder_.save(trainer_, progress_);
    // A slow disk gets fewer checkpoints, so that they take a small share of the run.
    saved_at_ =
        progress_.seconds + 10 * std::chrono::duration<double>(Clock::now() - start).count();
  }

  Trainer& trainer_;
  const Ranks& ranks_;
  const RunOptions& options_;
  RunFolder folder_;
  std::optional<FolderLock> lock_;
  RunProgress progress_;
  int64_t total_steps_ = 0;
  Clock::time_point start_ = Clock::now();
  double seconds_before_ = 0;
  double saved_at_ = 0;
  double last_stride_ = 0;  // The share of a timed run that the last step took.
  bool interrupted_ = false;
};

}  // namespace

double rate_at(Schedule schedule, double done, double next) {
  if (schedule == Schedule::constant) return 1;
  if (done < kWarmUp) return std::min(1.0, next / kWarmUp);
  const double fallen = (done - kWarmUp) / (1 - kWarmUp);
  if (schedule == Schedule::linear) return 1 - fallen;
  return quarter_cosine(fallen) * quarter_cosine(fallen);
}

RunResult run_training(Trainer& trainer, const Ranks& ranks, const RunOptions& options) {
  return Run(trainer, ranks, options).finish();
}

}  // namespace tandem::train
