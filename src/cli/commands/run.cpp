#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "cli/flags/engine_flags.h"
#include "cli/terminal.h"
#include "engine/sampling/settings.h"
#include "hub/resolve.h"
#include "text/chat_template.h"
#include "text/detokenizer.h"
#include "text/output_parser.h"

namespace tandem::cli {
namespace {

constexpr size_t kMaxPromptBytes = size_t{16} << 20;

constexpr std::string_view kChatHelp =
    R"(Ctrl-C stops an answer, /clear starts again, and /exit or Ctrl-D leaves. A line of """ )"
    "opens and closes a longer message.";

// Returns true for "/help", but not for "/usr/bin" or "/2 is a half".
bool is_command(std::string_view text) {
  return text.starts_with('/') && text.find_first_of(" /\n", 1) == std::string_view::npos;
}

// The question comes after the text that it is about, with a blank line between them.
std::string joined_prompt(const std::string& input, const std::string& question) {
  if (question.empty()) return input;
  if (input.find_first_not_of(" \t\r\n") == std::string::npos) return question;
  return input + (input.ends_with('\n') ? "\n" : "\n\n") + question;
}

struct Answer {
  std::string text;
  std::vector<TokenId> tokens;
  std::vector<double> logprobs;
  Sampling sampling;
  GenerationSummary summary;

  [[nodiscard]] double prefill_rate() const {
    return rate(summary.prompt_tokens - summary.cached_tokens, summary.prefill_seconds);
  }
  // The first token comes out of the prefill.
  [[nodiscard]] double decode_rate() const {
    return rate(summary.output_tokens - 1, summary.decode_seconds);
  }
  static double rate(int tokens, double seconds) { return seconds > 0 ? tokens / seconds : 0; }
};

class Run : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add_model(model_);
    flags.add("PROMPT", question_,
              "Follows any text on standard input; with neither, a chat begins");
    flags.add("-p,--prompt", prompt_, "The same as PROMPT, for text that may start with a dash",
              "TEXT");
    flags.add("--system", system_, "A system message", "TEXT");
    flags.add("--raw", raw_, "Continue the text as it is, without the chat template");
    flags.add("-n,--max-tokens", max_tokens_, "Most tokens in an answer", "N");
    flags.add("--ignore-eos", ignore_eos_, "Go on past the model's end tokens");
    for_each_sampling_setting([&](const auto& setting) {
      std::string flag = fmt::format("--{}", setting.name);
      std::ranges::replace(flag, '_', '-');
      flags.add(flag, sampling_.*setting.requested, std::string(setting.help),
                std::string(setting.value_name));
    });
    flags.add("--seed", sampling_.seed, "The same seed gives the same answer", "S");
    flags.add("--json", json_, "Print one JSON object when the answer is complete");
    engine_flags_.declare(flags);
    engine_flags_.declare_ranks(flags);
  }

  // Joins a prompt's words.
  void rewrite(Arguments& arguments, const Flags& /*flags*/) override {
    Arguments kept;
    size_t loose = 0;
    size_t prompt = 0;
    for (Argument& argument : arguments) {
      if (argument.flag.empty() && ++loose > 2) {
        kept[prompt].values.front() += " " + argument.values.front();
        continue;
      }
      if (argument.flag.empty()) prompt = kept.size();
      kept.push_back(std::move(argument));
    }
    arguments = std::move(kept);
  }

  void run() override {
    if (engine_flags_.follow_if_not_first(model_)) return;
    if (question_ && prompt_) fail<UsageError>("words follow the prompt of -p. Put it in quotes.");
    if (question_) prompt_ = question_;
    check_usage();
    const EngineOptions options = engine_flags_.options();
    engine_flags_.check();
    if (const auto input = read_piped_input(kMaxPromptBytes)) {
      prompt_ = joined_prompt(*input, prompt_.value_or(""));
    }
    EngineHost host(engine_flags_);
    if (prompt_ == "" && !raw_) fail<UsageError>("the prompt is empty. Give one with -p TEXT.");

    const std::filesystem::path path = resolve_model(model_, Need::weights);
    const auto checkpoint = Checkpoint::open(path);
    defaults_ = checkpoint->generation_defaults();
    check_defaults();
    load_text(path);
    const auto engine = host.load(*checkpoint, model_, options);
    if (!prompt_) {
      chat(*engine);
      return;
    }
    std::vector<ChatMessage> messages = opening();
    messages.push_back({"user", *prompt_});
    const Answer result = answer(*engine, messages, nullptr);
    if (json_) print(to_json(result, host, *engine).dump() + "\n");
  }

 private:
  void check_usage() const {
    if (raw_ && (system_ || engine_flags_.chat_template)) {
      fail<UsageError>("--raw skips the chat template, so it cannot go with {}.",
                       system_ ? "--system" : "--chat-template");
    }
    if (json_ && !prompt_ && input_is_typed()) {
      fail<UsageError>("--json prints one answer. Give a prompt with -p TEXT.");
    }
    if (max_tokens_ && *max_tokens_ < 1) {
      fail<UsageError>("-n is {}; it must be at least 1.", *max_tokens_);
    }
    try {
      static_cast<void>(sampling_.resolve({}));
    } catch (const RequestError& error) {
      throw UsageError(error.what());
    }
  }

  void check_defaults() const {
    try {
      static_cast<void>(sampling_.resolve(defaults_));
    } catch (const RequestError& error) {
      fail("{}: in its generation settings, {} Overrule it with a flag.", model_, error.what());
    }
  }

  void load_text(const std::filesystem::path& path) {
    tokenizer_ = Tokenizer::load(path);
    if (raw_) return;
    template_ = engine_flags_.chat_template
                    ? ChatTemplate::from_file(*engine_flags_.chat_template, tokenizer_)
                    : ChatTemplate::of_model(tokenizer_, model_);
    if (template_) return;
    if (system_) {
      fail("{} has no chat template for --system. Give one with --chat-template.", model_);
    }
    log::info("{} has no chat template, so it continues the text, as with --raw.", model_);
  }

  [[nodiscard]] std::vector<ChatMessage> opening() const {
    if (!system_) return {};
    return {{"system", *system_}};
  }

  // Streams the answer, unless it is to be JSON, and then logs its speeds.
  Answer answer(Generator& generator, std::span<const ChatMessage> messages,
                const std::atomic<bool>* cancelled) const {
    GenerationRequest request;
    request.prompt =
        template_ ? template_->encode(messages) : tokenizer_->encode(messages.back().content);
    request.sampling = sampling_.resolve(defaults_);
    request.max_tokens = max_tokens_;
    if (!ignore_eos_) request.end_tokens = defaults_.all_end_tokens(*tokenizer_);
    if (json_) request.logprobs = 0;
    Answer result;
    result.sampling = request.sampling;
    // Reasoning between tags is readable as it is. Messages with headers have to be parsed.
    const bool has_channels = template_ && template_->markup().tools->has_headers();
    ParseRules rules;
    if (has_channels) {
      rules.reasoning_start = template_->markup().reasoning_start;
      rules.reasoning_end = template_->markup().reasoning_end;
    }
    OutputParser parser(rules);
    DecodeOptions decoding{.continuation = !template_, .keep_special = has_channels};
    // The tags may be special tokens, and without them the reasoning would run into the answer.
    if (template_) {
      const Markup& markup = template_->markup();
      decoding.spelled =
          tokenizer_->encode(fmt::format("{}{}", markup.reasoning_start, markup.reasoning_end),
                             {.add_special = false});
    }
    Detokenizer detokenizer(*tokenizer_, std::move(decoding));
    const auto emit = [&](const std::string& text, bool last = false) {
      const bool reasoned = parser.reasons();
      MessageDelta sorted;
      parser.push(text, sorted);
      if (last) parser.finish(sorted);
      result.text += sorted.text;
      if (json_) return;
      fmt::print(stderr, "{}{}", sorted.reasoning, reasoned && !parser.reasons() ? "\n\n" : "");
      print(sorted.text);
    };
    const auto listen = [&](const GeneratedToken& token) {
      result.tokens.push_back(token.id);
      result.logprobs.push_back(token.logprob);
      if (std::ranges::count(request.end_tokens, token.id) == 0) emit(detokenizer.push(token.id));
    };
    result.summary = generate(generator, request, listen, cancelled);
    emit(detokenizer.finish(), true);
    if (!json_) print("\n");
    log_speeds(result);
    return result;
  }

  void log_speeds(const Answer& result) const {
    const GenerationSummary& summary = result.summary;
    const char* ending = "";
    if (summary.finish_reason == FinishReason::cancelled) ending = ", interrupted";
    if (summary.finish_reason == FinishReason::length) {
      ending = summary.output_tokens == max_tokens_ ? ", cut off by -n"
                                                    : ", cut off by the full context";
    }
    log::info("prompt: {} tokens{} at {:.1f} tokens/s; answer: {} tokens at {:.1f} tokens/s{}",
              summary.prompt_tokens,
              summary.cached_tokens > 0 ? fmt::format(" ({} cached)", summary.cached_tokens) : "",
              result.prefill_rate(), summary.output_tokens, result.decode_rate(), ending);
  }

  [[nodiscard]] nlohmann::ordered_json to_json(const Answer& result, const EngineHost& host,
                                               const Engine& engine) const {
    const EngineStats stats = engine.stats();
    return {{"model", printable(model_, model_.size())},
            {"text", result.text},
            {"tokens", result.tokens},
            {"logprobs", result.logprobs},
            {"prompt_tokens", result.summary.prompt_tokens},
            {"finish_reason", finish_reason_name(result.summary.finish_reason)},
            {"temperature", result.sampling.temperature},
            {"seed", static_cast<int64_t>(result.sampling.seed)},
            {"pack", host.pack_name()},
            {"pack_ops", host.ops_run_by_pack()},
            {"replayed_steps", stats.replayed_steps},
            {"eager_steps", stats.eager_steps},
            {"skipped_keys", stats.skipped_keys},
            {"expert_hits", stats.expert_hits},
            {"expert_misses", stats.expert_misses},
            {"guessed_tokens", DraftStats::total(stats.draft.checked)},
            {"accepted_tokens", DraftStats::total(stats.draft.accepted)},
            {"prompt_tokens_per_s", result.prefill_rate()},
            {"tokens_per_s", result.decode_rate()}};
  }

  void chat(Generator& generator) const {
    log::info("{}", kChatHelp);
    LineEditor editor;
    std::vector<ChatMessage> messages = opening();
    while (const std::optional<std::string> text = editor.read_message()) {
      if (text == "/exit") return;
      if (text == "/clear") {
        messages = opening();
        continue;
      }
      if (text->empty()) continue;
      if (is_command(*text)) {
        log::info("{}", kChatHelp);
        continue;
      }
      messages.push_back({"user", *text});
      try {
        const InterruptGuard guard(InterruptGuard::Waits::resume);
        std::string reply = answer(generator, messages, &InterruptGuard::interrupted()).text;
        messages.push_back({"assistant", std::move(reply)});
      } catch (const RequestError& error) {
        messages.pop_back();
        log::warn("{} The message was not sent; /clear starts again.", error.what());
      }
    }
  }

  std::string model_;
  std::optional<std::string> question_;
  std::optional<std::string> prompt_;
  std::optional<std::string> system_;
  std::optional<int64_t> max_tokens_;
  bool raw_ = false;
  bool ignore_eos_ = false;
  bool json_ = false;
  SamplingRequest sampling_;
  EngineFlags engine_flags_;

  std::shared_ptr<const Tokenizer> tokenizer_;
  std::optional<ChatTemplate> template_;
  GenerationDefaults defaults_;
};

const Registration<Run> kRun("run", "Answer a prompt, or chat in the terminal");

}  // namespace
}  // namespace tandem::cli
