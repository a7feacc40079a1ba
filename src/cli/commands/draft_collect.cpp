#include <charconv>

#include "base/atomic_file.h"
#include "base/log.h"
#include "cli/collector.h"
#include "cli/flags/flag_values.h"
#include "cli/flags/prompt_flags.h"
#include "cli/terminal.h"
#include "hub/resolve.h"
#include "models/draft/config.h"

namespace tandem::cli {
namespace {

constexpr int kUsualBatch = 64;

class DraftCollect : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add_model(model_);
    prompt_flags_.declare(flags);
    flags.add("-o,--output", folder_, "For the data; what it holds already is kept", "DIR")
        .required = true;
    flags.add("--minutes", minutes_, "Begin no prompt after this long", "N");
    flags.add("--batch", batch_, "Replies to generate at once: 64 by default", "N");
    flags.add("--taps", taps_, "Store the states after these many layers; by default three", "N");
    flags.add("--json", json_, "Print one JSON object");
    engine_flags_.declare(flags);
  }

  void run() override {
    prompt_flags_.check();
    train::CollectOptions options;
    options.folder = folder_;
    options.batch = kUsualBatch;
    read_count("--batch", batch_, 1, EngineOptions::kMostSequences, options.batch);
    options.seconds = read_minutes(minutes_);
    EngineOptions engine_options = engine_flags_.options();
    keep_only_lookup(engine_options.draft);
    EngineHost host(engine_flags_);

    const std::filesystem::path path = resolve_model(model_, Need::weights);
    const auto checkpoint = Checkpoint::open(path);
    check_trainable(checkpoint->description(), model_);
    const std::vector<int> taps = read_taps(checkpoint->info().layers);
    const auto [prompts, settings] = prompt_flags_.read(model_, path, *checkpoint, engine_flags_);
    const FolderLock lock(folder_);
    options.request = settings;
    size_t longest = 0;
    for (const auto& prompt : prompts) longest = std::max(longest, prompt.tokens.size());
    const auto engine =
        load_collector(host, {*checkpoint, model_, taps, longest, engine_options}, options);

    const InterruptGuard guard(InterruptGuard::Waits::resume);
    options.interrupted = &InterruptGuard::interrupted();
    report(train::collect(*engine, prompts, options), prompts.size());
    if (InterruptGuard::interrupted()) fail("interrupted. Run the same command to go on.");
  }

 private:
  [[nodiscard]] std::vector<int> read_taps(int layers) const {
    std::vector<int> taps;
    for (const std::string& text : taps_) {
      int tap = -1;
      const char* end = std::from_chars(text.data(), text.data() + text.size(), tap).ptr;
      if (end != text.data() + text.size() || tap < 0 || tap >= layers ||
          taps.size() == DraftConfig::kMostTaps) {
        fail<UsageError>("--taps takes up to {} numbers from 0 to {}, and has '{}'.",
                         DraftConfig::kMostTaps, layers - 1, printable(text));
      }
      taps.push_back(tap);
    }
    return taps;
  }

  void report(const train::CollectResult& result, size_t prompts) const {
    if (result.cut_off > 0) log::info("{} replies were cut off by -n.", result.cut_off);
    print(json_
              ? fmt::format(R"({{"prompts":{},"samples":{},"resumed":{},"tokens":{},)"
                            R"("reply_tokens":{}}})"
                            "\n",
                            prompts, result.samples, result.resumed, result.tokens,
                            result.reply_tokens)
              : fmt::format("{} has samples for {} of {} prompts: {} tokens, {} of them replies\n",
                            folder_, result.samples, prompts, result.tokens, result.reply_tokens));
  }

  std::string model_;
  std::string folder_;
  std::optional<double> minutes_;
  std::optional<int64_t> batch_;
  std::vector<std::string> taps_;
  bool json_ = false;
  PromptFlags prompt_flags_;
  EngineFlags engine_flags_;
};

const Registration<DraftCollect> kDraftCollect(
    "draft collect", "Answer prompts, and store what a draft needs to learn from the answers");

}  // namespace
}  // namespace tandem::cli
