#include <nlohmann/json.hpp>

#include "bench/image_bench.h"
#include "cli/flags/bench_flags.h"
#include "cli/flags/engine_flags.h"
#include "cli/flags/flag_values.h"
#include "cli/flags/image_flags.h"

namespace tandem::cli {
namespace {

constexpr bench::StepCounts kUsualImageCounts{.warmup = 1, .measured = 3};
constexpr int kUsualSteps = 4;

class BenchImage : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add_model(model_);
    image_flags_.declare(flags, ": by default the model's own", ": 4 by default");
    engine_flags_.declare_execution(flags);
    flags.add("--rounds", rounds_, "How many images to measure: 3 by default", "N");
    flags.add("--warmup", warmup_, "How many to drop before them: 1 by default", "N");
    result_flags_.declare(flags);
  }

  void run() override {
    diffusion::ImageOptions options = image_flags_.options();
    options.defaults.steps = options.defaults.steps.value_or(kUsualSteps);
    bench::StepCounts counts = kUsualImageCounts;
    read_count("--rounds", rounds_, 1, kMostRounds, counts.measured);
    read_count("--warmup", warmup_, 0, kMostRounds, counts.warmup);
    result_flags_.check();

    const auto model = diffusion::ImageModel::open(model_, options);
    diffusion::ImageRequest request;
    request.prompt = "a photo";
    request.seed = 0;
    const diffusion::ImageJob job = model->prepare(std::move(request));
    EngineHost host(engine_flags_);
    const bench::Json result =
        bench::bench_image(*host.load(model, model_), model_, job, host.device(), counts);
    result_flags_.report(result, bench::describe_image_result(result));
  }

 private:
  std::string model_;
  std::optional<int64_t> rounds_;
  std::optional<int64_t> warmup_;
  ImageFlags image_flags_;
  EngineFlags engine_flags_;
  ResultFlags result_flags_;
};

const Registration<BenchImage> kBenchImage("bench image", "Measure how long an image takes");

}  // namespace
}  // namespace tandem::cli
