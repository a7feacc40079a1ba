#include <nlohmann/json.hpp>

#include <cmath>

#include "base/error.h"
#include "base/files.h"
#include "bench/compare.h"
#include "cli/command.h"

namespace tandem::cli {
namespace {

JsonValue read_result(const std::string& path) {
  return JsonValue::parse(read_text_file(path, kMaxJsonBytes), path,
                          "Give a file that 'tandem bench ... -o FILE' wrote.");
}

class BenchCompare : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("BASELINE", baseline_, "A result, of tandem or of speculators").required = true;
    flags.add("CANDIDATE", candidate_, "The result to compare with it").required = true;
    flags.add("--fail-on-regression", tolerance_,
              "Exit with 1 if anything is worse by more than this, and than the noise", "PERCENT");
    flags.add("--json", json_, "Print one JSON object");
  }

  void run() override {
    if (tolerance_ && (!std::isfinite(*tolerance_) || *tolerance_ < 0)) {
      fail<UsageError>("--fail-on-regression is {}; it must be 0 or more.", *tolerance_);
    }
    const JsonValue baseline = read_result(baseline_);
    const bench::Comparison comparison = bench::compare(baseline, read_result(candidate_));
    print(json_ ? bench::to_text(bench::to_json(comparison)) : bench::describe(comparison));
    if (tolerance_) check(comparison, *tolerance_);
  }

 private:
  static void check(const bench::Comparison& comparison, double tolerance) {
    if (!comparison.dropped.empty()) {
      fail("the candidate lacks {}. Run it with the same flags.", comparison.dropped.front());
    }
    const bench::Change& any = comparison.metrics.front();
    if (std::max(any.baseline.count, any.candidate.count) < 2) {
      fail("one step on each side cannot tell a regression from noise. Raise --rounds.");
    }
    std::string worse;
    for (const bench::Change& change : comparison.regressions(tolerance)) {
      worse +=
          fmt::format("{}{} {:+.1f}%", worse.empty() ? "" : ", ", change.name, change.percent());
    }
    if (!worse.empty()) fail("worse by more than {:g}%: {}.", tolerance, worse);
  }

  std::string baseline_;
  std::string candidate_;
  std::optional<double> tolerance_;
  bool json_ = false;
};

const Registration<BenchCompare> kBenchCompare("bench compare", "Compare two results");

}  // namespace
}  // namespace tandem::cli
