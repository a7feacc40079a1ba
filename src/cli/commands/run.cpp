#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "cli/flags/engine_flags.h"
#include "cli/flags/vision_flags.h"
#include "cli/terminal.h"
#include "engine/sampling/settings.h"
#include "hub/model_id.h"
#include "hub/ollama_store.h"
#include "hub/resolve.h"
#include "media/image_decoding.h"
#include "text/chat_template.h"
#include "text/detokenizer.h"
#include "text/output_parser.h"
#include "vision/image_prompt.h"

namespace tandem::cli {
namespace {

constexpr size_t kMaxPromptBytes = size_t{16} << 20;

constexpr std::string_view kImageCommand = "/image ";
constexpr std::string_view kChatHelp =
    R"(Ctrl-C stops an answer, /image FILE attaches an image, /clear starts again, and /exit or Ctrl-D leaves. A line of """ )"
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

bool names_image(const std::string& word) {
  constexpr std::array kEndings{".png", ".jpg", ".jpeg", ".webp", ".gif"};
  const std::string ending = hub::lower_case(std::filesystem::path(word).extension().string());
  std::error_code ignored;
  // A question may end in a file's name.
  return std::ranges::count(kEndings, ending) > 0 &&
         (word.find(' ') == std::string::npos || std::filesystem::exists(word, ignored));
}

// The images are those of all the messages in order, and then those for the next.
struct Conversation {
  void attach(const std::filesystem::path& file) {
    auto image = vision::ImageFile::of(read_file(file, vision::kMostFileBytes), file.string());
    // A damaged file is named now, before the model loads.
    static_cast<void>(decode_image(image->bytes, file.string()));
    images.push_back({std::move(image)});
  }

  void ask(std::string text) {
    int shown = 0;
    for (const ChatMessage& message : messages) shown += message.images;
    messages.push_back({"user", std::move(text), static_cast<int>(images.size()) - shown});
  }

  void drop_question() {
    images.resize(images.size() - messages.back().images);
    messages.pop_back();
  }

  std::vector<ChatMessage> messages;
  std::vector<vision::PromptImage> images;
};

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
    flags.add("--image", image_files_, "Images to go before the prompt", "FILE");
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
    vision_flags_.declare(flags);
  }

  // Joins a prompt's words.
  void rewrite(Arguments& arguments, const Flags& /*flags*/) override {
    for (auto argument = arguments.begin(); argument != arguments.end(); ++argument) {
      // The prompt follows the images' files.
      if (argument->flag != "--image" || argument->values.empty()) continue;
      const size_t files =
          std::find_if_not(argument->values.begin() + 1, argument->values.end(), names_image) -
          argument->values.begin();
      while (argument->values.size() > files) {
        const Argument word{"", {argument->values.back()}};
        argument->values.pop_back();
        argument = std::prev(arguments.insert(std::next(argument), word));
      }
    }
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
    EngineOptions options = engine_flags_.options();
    const vision::SightOptions sight = vision_flags_.sight();
    engine_flags_.check();
    if (const auto input = read_piped_input(kMaxPromptBytes)) {
      prompt_ = joined_prompt(*input, prompt_.value_or(""));
    }
    EngineHost host(engine_flags_);
    if (prompt_ == "" && !raw_) fail<UsageError>("the prompt is empty. Give one with -p TEXT.");
    const auto stored = hub::find_ollama_model(model_);
    const hub::Modelfile modelfile = stored ? stored->read_modelfile() : hub::Modelfile();
    if (!system_ && !raw_ && !modelfile.system.empty()) system_ = modelfile.system;
    if (!max_tokens_) max_tokens_ = modelfile.max_tokens;
    Conversation conversation = opening();
    for (const std::string& file : image_files_) conversation.attach(file);

    const std::filesystem::path path = resolve_model(model_, Need::weights);
    const auto checkpoint = Checkpoint::open(path);
    defaults_ = checkpoint->generation_defaults();
    modelfile.apply_to(defaults_);
    check_defaults();
    load_text(path);
    if (!prompt_ || !image_files_.empty() || vision_flags_.names_projector())
      options.sight = vision::find_sight(*checkpoint, path, tokenizer_.get(), sight,
                                         *host.device().packs.front());
    sight_ = options.sight;
    if (!image_files_.empty()) require_sight();
    const auto engine = host.load(*checkpoint, model_, options);
    sight_ = engine->sight();
    if (!prompt_) {
      chat(*engine, std::move(conversation));
      return;
    }
    conversation.ask(*prompt_);
    const Answer result = answer(*engine, conversation, nullptr);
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

  [[nodiscard]] Conversation opening() const {
    if (!system_) return {};
    return {{{"system", *system_}}, {}};
  }

  void require_sight() const {
    if (!sight_.tower) {
      fail<RequestError>("{} reads only text. Leave the image out.{}{}", model_,
                         sight_.lack.empty() ? "" : " ", sight_.lack);
    }
    if (!template_)
      fail<RequestError>(
          "an image needs a chat template. Leave out --raw, or give --chat-template.");
  }

  [[nodiscard]] GenerationRequest request_for(const Conversation& conversation) const {
    const auto& [messages, images] = conversation;
    GenerationRequest request;
    if (images.empty()) {
      request.prompt =
          template_ ? template_->encode(messages) : tokenizer_->encode(messages.back().content);
      return request;
    }
    require_sight();
    const ImageRules& rules = sight_.tower->rules();
    request.images = images;
    request.prompt = vision::encode_with_images(template_->render(messages, rules.mark),
                                                request.images, rules, *template_, *tokenizer_);
    return request;
  }

  // Streams the answer, unless it is to be JSON, and then logs its speeds.
  Answer answer(Generator& generator, const Conversation& conversation,
                const std::atomic<bool>* cancelled) const {
    GenerationRequest request = request_for(conversation);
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
            {"encoded_tiles", stats.encoded_tiles},
            {"guessed_tokens", DraftStats::total(stats.draft.checked)},
            {"accepted_tokens", DraftStats::total(stats.draft.accepted)},
            {"prompt_tokens_per_s", result.prefill_rate()},
            {"tokens_per_s", result.decode_rate()}};
  }

  void attach_typed(std::string file, Conversation& conversation) const {
    // A terminal puts quotes and a space around a file that is dropped on it.
    file.erase(file.find_last_not_of(" '") + 1).erase(0, file.find_first_not_of(" '"));
    try {
      require_sight();
      conversation.attach(file);
      log::info("{} goes with your next message.", printable(file, file.size()));
    } catch (const Error& error) {
      log::warn("{}", error.what());
    }
  }

  void chat(Generator& generator, Conversation conversation) const {
    log::info("{}", kChatHelp);
    LineEditor editor;
    while (const std::optional<std::string> text = editor.read_message()) {
      if (text == "/exit") return;
      if (text == "/clear") {
        conversation = opening();
        continue;
      }
      if (text->empty()) continue;
      if (text->starts_with(kImageCommand)) {
        attach_typed(text->substr(kImageCommand.size()), conversation);
        continue;
      }
      if (is_command(*text)) {
        log::info("{}", kChatHelp);
        continue;
      }
      conversation.ask(*text);
      try {
        const InterruptGuard guard(InterruptGuard::Waits::resume);
        std::string reply = answer(generator, conversation, &InterruptGuard::interrupted()).text;
        conversation.messages.push_back({"assistant", std::move(reply)});
      } catch (const RequestError& error) {
        conversation.drop_question();
        log::warn("{} The message was not sent; /clear starts again.", error.what());
      }
    }
  }

  std::string model_;
  std::optional<std::string> question_;
  std::optional<std::string> prompt_;
  std::optional<std::string> system_;
  std::vector<std::string> image_files_;
  std::optional<int64_t> max_tokens_;
  bool raw_ = false;
  bool ignore_eos_ = false;
  bool json_ = false;
  SamplingRequest sampling_;
  EngineFlags engine_flags_;
  VisionFlags vision_flags_;

  std::shared_ptr<const Tokenizer> tokenizer_;
  std::optional<ChatTemplate> template_;
  GenerationDefaults defaults_;
  vision::Sight sight_;
};

const Registration<Run> kRun("run", "Answer a prompt, or chat in the terminal");

}  // namespace
}  // namespace tandem::cli
