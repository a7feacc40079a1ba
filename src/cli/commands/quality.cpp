#include "engine/quality.h"

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/progress_bar.h"
#include "cli/flags/engine_flags.h"
#include "hub/resolve.h"
#include "text/tokenizer.h"

namespace tandem::cli {
namespace {

constexpr size_t kMaxTextBytes = size_t{64} << 20;
constexpr int64_t kDefaultWindow = 512;

class QualityCommand : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add_model(model_);
    flags.add("--text", text_file_, "The UTF-8 text to score", "FILE").required = true;
    flags.add("--reference", reference_,
              "Take the f32 results from this model, such as the original of a quantised file",
              "MODEL");
    flags.add("--json", json_, "Print one JSON object");
    engine_flags_.declare(flags);
  }

  void run() override {
    EngineOptions options = engine_flags_.options();
    if (options.max_model_len && *options.max_model_len < kShortestWindow) {
      fail<UsageError>("--max-model-len is the window here, and must be at least {}.",
                       kShortestWindow);
    }
    if (engine_flags_.draft.value_or("off") != "off") log::warn("scoring makes no use of --draft.");
    options.draft = {};
    if (engine_flags_.chat_template)
      log::warn("the text is scored as it is, without --chat-template.");
    EngineHost host(engine_flags_);
    const std::string text = read_text_file(text_file_, kMaxTextBytes);
    const std::filesystem::path path = resolve_model(model_, Need::weights);
    const auto checkpoint = Checkpoint::open(path);
    const auto original =
        Checkpoint::open(reference_ ? resolve_model(*reference_, Need::weights) : path);
    const auto tokenizer = Tokenizer::load(path);
    const std::vector<TokenId> tokens = tokenize(*tokenizer, text);

    // The context length serves as the scoring window.
    if (!options.max_model_len) {
      options.max_model_len = std::min<int64_t>(kDefaultWindow, checkpoint->info().context_length);
    }
    const auto candidate = host.load(*checkpoint, model_, options);
    options.model = {WeightFormat::f32, TANDEM_F32};
    options.kv_memory.reset();
    const auto reference = host.load(*original, reference_.value_or(model_), options);

    const auto quality = [&] {
      ProgressBar bar(0);
      return measure_quality({candidate.get()}, *reference,
                             {tokens, opening(*tokenizer), candidate->context_length()},
                             [&](double done) { bar.show(done, "scoring"); });
    }();
    report(quality.front());
  }

 private:
  [[nodiscard]] std::vector<TokenId> tokenize(const Tokenizer& tokenizer,
                                              const std::string& text) const {
    try {
      return tokenizer.encode(text, {.add_special = false, .parse_special = false});
    } catch (const RequestError& error) {
      fail("{}: {}", text_file_, error.what());
    }
  }

  // Returns BOS if the model expects it before a text, and otherwise nothing.
  static std::vector<TokenId> opening(const Tokenizer& tokenizer) {
    std::vector<TokenId> added = tokenizer.encode("");
    added.resize(!added.empty() && added.front() == tokenizer.bos() ? 1 : 0);
    return added;
  }

  void report(const Quality& quality) const {
    if (json_) {
      print(fmt::format(
          R"({{"perplexity":{},"reference_perplexity":{},"kl":{},"top1":{},"tokens":{}}})"
          "\n",
          quality.perplexity, quality.reference_perplexity, quality.kl, quality.top1,
          quality.tokens));
      return;
    }
    print(fmt::format(
        "tokens scored   {}\nperplexity      {:.4f} (f32: {:.4f})\nmean KL         {:.6f}\n"
        "same top token  {:.2f}%\n",
        quality.tokens, quality.perplexity, quality.reference_perplexity, quality.kl,
        100 * quality.top1));
  }

  std::string model_;
  std::string text_file_;
  std::optional<std::string> reference_;
  bool json_ = false;
  EngineFlags engine_flags_;
};

const Registration<QualityCommand> kQuality("quality",
                                            "Measure what the chosen formats lose against f32");

}  // namespace
}  // namespace tandem::cli
