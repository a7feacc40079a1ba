#include "cli/flags/prompt_flags.h"

#include <climits>

#include "cli/flags/flag_values.h"

namespace tandem::cli {
namespace {

constexpr int kUsualReplyTokens = 256;

}  // namespace

void PromptFlags::declare(Flags& flags) {
  flags.add("--prompts", file_, "JSON in OpenAI's or ShareGPT's form, or plain lines", "FILE")
      .required = true;
  declare_settings(flags);
}

void PromptFlags::declare_settings(Flags& flags) {
  flags.add("-n,--max-tokens", max_tokens_, "Most tokens in a reply: 256 by default", "N");
  flags.add("--temperature", sampling_.temperature,
            "By default the model's, or else 0, or 1 with --seed", "T");
  flags.add("--seed", sampling_.seed, "For the draws: 0 by default", "S");
}

void PromptFlags::check() const {
  int tokens = 0;
  read_count("-n", max_tokens_, 1, INT_MAX, tokens);
  try {
    static_cast<void>(sampling_.resolve({}));
  } catch (const RequestError& error) {
    throw UsageError(error.what());
  }
}

PromptFlags::Work PromptFlags::read(const std::string& name, const std::filesystem::path& path,
                                    const Checkpoint& checkpoint, const EngineFlags& engine) const {
  const Answering answering = prepare(name, path, checkpoint, engine);
  return {train::read_prompts(file_, answering.model()), answering.settings};
}

PromptFlags::Answering PromptFlags::prepare(const std::string& name,
                                            const std::filesystem::path& path,
                                            const Checkpoint& checkpoint,
                                            const EngineFlags& engine) const {
  const std::shared_ptr<const Tokenizer> tokenizer = Tokenizer::load(path);
  std::optional<ChatTemplate> chat = engine.chat_template
                                         ? ChatTemplate::from_file(*engine.chat_template, tokenizer)
                                         : ChatTemplate::of_model(tokenizer, name);
  const int trained = checkpoint.info().context_length;
  const auto context =
      std::min<int64_t>(trained, engine.max_model_len.value_or(checkpoint.usual_context()));

  const GenerationDefaults& defaults = checkpoint.generation_defaults();
  GenerationRequest settings;
  settings.sampling = sampling_.resolve(defaults);
  settings.sampling.seed = sampling_.seed.value_or(0);
  settings.max_tokens = max_tokens_.value_or(kUsualReplyTokens);
  settings.end_tokens = defaults.all_end_tokens(*tokenizer);
  return {tokenizer, std::move(chat), static_cast<int>(context), std::move(settings)};
}

}  // namespace tandem::cli
