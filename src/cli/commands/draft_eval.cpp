#include <nlohmann/json.hpp>

#include "bench/draft_bench.h"
#include "cli/flags/prompt_flags.h"
#include "hub/resolve.h"

namespace tandem::cli {
namespace {

class DraftEval : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add_model(model_);
    prompt_flags_.declare(flags);
    flags.add("--json", json_, "Print one JSON object");
    engine_flags_.declare(flags);
  }

  void run() override {
    prompt_flags_.check();
    if (!engine_flags_.draft) fail<UsageError>("--draft is missing. Name a folder, mtp or ngram.");
    EngineOptions options = engine_flags_.options();
    EngineHost host(engine_flags_);
    const std::filesystem::path path = resolve_model(model_, Need::weights);
    const auto checkpoint = Checkpoint::open(path);
    const auto [prompts, settings] = prompt_flags_.read(model_, path, *checkpoint, engine_flags_);
    const auto drafted = host.load(*checkpoint, model_, options);
    options.draft = {};
    const auto plain = host.load(*checkpoint, model_, options);
    const bench::Json result = bench::evaluate_draft(*plain, *drafted, prompts, settings);
    print(json_ ? result.dump() + "\n" : bench::describe_draft_result(result));
  }

 private:
  std::string model_;
  bool json_ = false;
  PromptFlags prompt_flags_;
  EngineFlags engine_flags_;
};

const Registration<DraftEval> kDraftEval("draft eval",
                                         "Measure a draft's acceptance and its speed-up");

}  // namespace
}  // namespace tandem::cli
