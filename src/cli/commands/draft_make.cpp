#include <chrono>
#include <nlohmann/json.hpp>

#include "base/atomic_file.h"
#include "base/byte_size.h"
#include "base/files.h"
#include "base/log.h"
#include "bench/draft_bench.h"
#include "cli/collector.h"
#include "cli/flags/flag_values.h"
#include "cli/flags/prompt_flags.h"
#include "cli/flags/recipe_flags.h"
#include "cli/terminal.h"
#include "hub/resolve.h"
#include "train/data/own_prompts.h"
#include "train/run.h"

namespace tandem::cli {
namespace {

namespace fs = std::filesystem;

// The rest of the time is for measuring the draft.
constexpr double kCollectingShare = 0.42;
constexpr double kTrainingShare = 0.54;

// How far `draft make` has come in a folder.
struct Making {
  static constexpr int kVersion = 1;
  enum class Stage : uint8_t { collecting, training, measuring };
  static constexpr std::array<std::string_view, 3> kStages{"collecting", "training", "measuring"};

  static Making read(const fs::path& file) {
    const JsonValue json = train::read_own_json(file, "Delete its draft's folder to start afresh.");
    if (json["version"].integer() != kVersion) json["version"].refuse("Use a newer tandem.");
    const auto* stage = std::ranges::find(kStages, json["stage"].text());
    if (stage == kStages.end()) json["stage"].expect("a stage");
    return {static_cast<Stage>(stage - kStages.begin()), json["seconds"].number().value_or(0)};
  }

  void write(const fs::path& file) const {
    replace_file(file, fmt::format("{{\"version\":{},\"stage\":\"{}\",\"seconds\":{}}}\n", kVersion,
                                   kStages[static_cast<int>(stage)], seconds));
  }

  Stage stage = Stage::collecting;
  double seconds = 0;  // Those spent on collecting.
};

class DraftMake : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add_model(model_);
    flags.add("-o,--output", folder_, "For the draft; a run that it holds is resumed", "DIR")
        .required = true;
    flags.add("--minutes", minutes_, "About how long to take in all: 90 by default", "N");
    flags.add("--type", type_, "The kind of draft: eagle3 by default").choices = {"eagle3",
                                                                                  "dflash"};
    flags.add("--disk", disk_, "Most space for the data: 16G by default, or half of what is free",
              "SIZE");
    prompt_flags_.declare_settings(flags);
    flags.add("--json", json_, "Print one JSON object");
    engine_flags_.declare(flags);
  }

  void run() override {
    constexpr double kUsualSeconds = 90 * 60;
    prompt_flags_.check();
    seconds_ = read_minutes(minutes_).value_or(kUsualSeconds);
    read_size("--disk", disk_, disk_bytes_);
    engine_options_ = engine_flags_.options();
    if (engine_options_.max_model_len.value_or(INT64_MAX) <= train::kLongestOwnPrompt) {
      fail<UsageError>(
          "the model's own prompts have up to {} tokens. Raise --max-model-len above that.",
          train::kLongestOwnPrompt);
    }
    keep_only_lookup(engine_options_.draft);
    EngineHost host(engine_flags_);
    path_ = resolve_model(model_, Need::weights);
    checkpoint_ = Checkpoint::open(path_);
    check_trainable(checkpoint_->description(), model_);

    if (!is_listed(own("making.json")) &&
        (is_listed(fs::path(folder_) / "config.json") || is_listed(own("data"))))
      fail("{} holds something that this command did not make. Give -o another folder.", folder_);
    const FolderLock lock(own(""));
    if (is_listed(own("making.json"))) making_ = Making::read(own("making.json"));
    making_.write(own("making.json"));
    if (making_.stage == Making::Stage::measuring) check_finished_draft();
    {
      const InterruptGuard guard(InterruptGuard::Waits::resume);
      const InterruptGuard termination_guard(InterruptGuard::Waits::resume, SIGTERM);
      const InterruptGuard hangup_guard(InterruptGuard::Waits::resume, SIGHUP);
      if (making_.stage == Making::Stage::collecting) collect(host);
      if (making_.stage == Making::Stage::training) train(host);
    }
    fs::remove_all(own("data"));
    measure(host);
  }

 private:
  [[nodiscard]] fs::path own(const char* name) const {
    return fs::path(folder_) / "training" / name;
  }

  void check_finished_draft() const {
    const std::string_view type =
        draft_type_name(DraftCheckpoint(folder_, *checkpoint_).config().type);
    if (type_ && *type_ != type)
      fail("{} holds a finished {} draft. Give -o another folder.", folder_, type);
    log::warn(
        "{} holds a finished draft, which is only measured again. For more minutes or other "
        "settings, give -o another folder.",
        folder_);
  }

  void finish_stage(Making::Stage next) {
    if (InterruptGuard::interrupted()) fail("interrupted. Run the same command to go on.");
    making_.stage = next;
    making_.write(own("making.json"));
  }

  [[nodiscard]] uint64_t room_on_disk() const {
    if (disk_) return disk_bytes_;
    uint64_t free = fs::space(folder_).available;
    for (const fs::path& file : train::Sample::files_in(own("data"))) free += fs::file_size(file);
    return std::min(disk_bytes_, free / 2);
  }

  // Prompts are written a few at a time, since the machine's speed decides how many are needed.
  void collect(EngineHost& host) {
    constexpr int kBatch = 64;
    constexpr int kMostAtOnce = 1024;
    const auto start = std::chrono::steady_clock::now();
    const PromptFlags::Answering answering =
        prompt_flags_.prepare(model_, path_, *checkpoint_, engine_flags_);
    train::CollectOptions options;
    options.folder = own("data");
    options.request = answering.settings;
    options.batch = kBatch;
    options.interrupted = &InterruptGuard::interrupted();
    options.most_bytes = room_on_disk();
    const auto engine = load_collector(
        host, {*checkpoint_, model_, {}, train::kLongestOwnPrompt, engine_options_}, options);
    train::PromptModel model = answering.model();
    model.context_length = engine->context_length();
    const train::PromptWriter writer{*engine,
                                     model,
                                     options.request.end_tokens,
                                     options.request.sampling.seed,
                                     kBatch,
                                     options.interrupted};
    write_unseen_prompts(writer);

    const double before = making_.seconds;
    const auto left = [&] {
      making_.seconds =
          before + std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      making_.write(own("making.json"));
      return kCollectingShare * seconds_ - making_.seconds;
    };
    const fs::path file = own("prompts.jsonl");
    std::string lines = is_listed(file) ? read_text_file(file, size_t{1} << 30) : "";
    train::CollectResult result;
    result.samples = std::ssize(train::Sample::files_in(options.folder));
    while (!InterruptGuard::interrupted() && !result.is_full &&
           (left() > 0 || result.samples == 0)) {
      if (const int64_t written = std::ranges::count(lines, '\n'); written <= result.samples) {
        const double expected = left() * static_cast<double>(written) / making_.seconds;
        const auto count = static_cast<int>(std::clamp<double>(expected, kBatch, kMostAtOnce));
        replace_file(file, lines += train::write_own_prompts(writer, written, count));
        if (lines.empty()) break;
      }
      options.seconds = std::max(left(), result.samples == 0 ? 1.0 : 0.0);
      const int64_t earlier = result.samples;
      result = train::collect(*engine, train::read_prompts(file, model), options);
      if (result.is_full && result.samples == 0)
        fail("{} of disk space holds no sample. Raise --disk.", format_bytes(*options.most_bytes));
      if (result.samples > earlier)
        log::info("prompts answered: {}, with {} tokens in all", result.samples, result.tokens);
    }
    if (result.is_full) log::info("the data has filled --disk, so training gets the time left");
    left();
    finish_stage(Making::Stage::training);
  }

  void write_unseen_prompts(const train::PromptWriter& writer) const {
    constexpr int64_t kFirstNumber = int64_t{1} << 40;
    if (is_listed(own("unseen.jsonl"))) return;
    const auto count = static_cast<int>(std::clamp(seconds_ / 200, 4.0, 24.0));
    const std::string lines = train::write_own_prompts(writer, kFirstNumber, count);
    if (!InterruptGuard::interrupted()) replace_file(own("unseen.jsonl"), lines);
  }

  // It also gets the time that a full disk has left over.
  void train(const EngineHost& host) {
    train::Recipe recipe;
    recipe.model_name = lasting_name(model_);
    recipe.data = own("data");
    recipe.type = type_ == "dflash" ? DraftType::dflash : DraftType::eagle3;
    train::RunOptions options;
    options.folder = folder_;
    options.seconds =
        kTrainingShare * seconds_ + std::max(0.0, kCollectingShare * seconds_ - making_.seconds);
    options.interrupted = &InterruptGuard::interrupted();
    const train::Ranks alone;
    train::Trainer trainer(std::move(recipe), *checkpoint_, host.device(), alone);
    train::run_training(trainer, alone, options);
    finish_stage(Making::Stage::measuring);
  }

  void measure(EngineHost& host) const {
    constexpr int64_t kMostTokens = 128;
    PromptFlags::Answering answering =
        prompt_flags_.prepare(model_, path_, *checkpoint_, engine_flags_);
    answering.settings.max_tokens =
        std::min(answering.settings.max_tokens.value_or(0), kMostTokens);
    const auto prompts = train::read_prompts(own("unseen.jsonl"), answering.model());
    EngineOptions options = engine_options_;
    options.max_model_len =
        std::min<int64_t>(answering.context_length, train::kLongestOwnPrompt + kMostTokens);
    options.draft = {};
    log::info("the draft is made. Measuring it takes memory for the model twice.");
    const auto plain = host.load(*checkpoint_, model_, options);
    options.draft = engine_options_.draft;
    options.draft.lookup = false;
    options.draft.path = fs::absolute(folder_);
    const auto drafted = host.load(*checkpoint_, model_, options);
    const bench::Json result = bench::evaluate_draft(*plain, *drafted, prompts, answering.settings);
    const std::string advice =
        result["speedup"].get<double>() > 1
            ? fmt::format("Use the draft with --draft ngram,{}", folder_)
            : "This draft does not help here. Make one with more --minutes, in another folder.";
    print(json_ ? result.dump() + "\n"
                : fmt::format("{}\n{}\n", bench::describe_draft_result(result), advice));
  }

  std::string model_;
  std::string folder_;
  std::optional<double> minutes_;
  std::optional<std::string> type_;
  std::optional<std::string> disk_;
  bool json_ = false;
  PromptFlags prompt_flags_;
  EngineFlags engine_flags_;

  double seconds_ = 0;
  uint64_t disk_bytes_ = uint64_t{16} << 30;
  EngineOptions engine_options_;
  fs::path path_;
  std::unique_ptr<Checkpoint> checkpoint_;
  Making making_;
};

const Registration<DraftMake> kDraftMake("draft make",
                                         "Make a draft for a model, with no prompts of yours");

}  // namespace
}  // namespace tandem::cli
