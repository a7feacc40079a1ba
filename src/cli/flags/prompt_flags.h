#pragma once

#include "cli/flags/engine_flags.h"
#include "train/data/prompts.h"

namespace tandem::cli {

// The flags of the commands that answer a file of prompts.
class PromptFlags {
 public:
  void declare(Flags& flags);
  void declare_settings(Flags& flags);  // Declares all but --prompts.
  void check() const;                   // Throws a UsageError.

  // What reading prompts and answering them takes.
  struct Answering {
    [[nodiscard]] train::PromptModel model() const {
      return {tokenizer.get(), chat ? &*chat : nullptr, context_length};
    }

    std::shared_ptr<const Tokenizer> tokenizer;
    std::optional<ChatTemplate> chat;
    int context_length;
    GenerationRequest settings;
  };
  [[nodiscard]] Answering prepare(const std::string& name, const std::filesystem::path& path,
                                  const Checkpoint& checkpoint, const EngineFlags& engine) const;

  struct Work {
    std::vector<train::FilePrompt> prompts;
    GenerationRequest settings;
  };
  // `path` is the model's folder or file.
  [[nodiscard]] Work read(const std::string& name, const std::filesystem::path& path,
                          const Checkpoint& checkpoint, const EngineFlags& engine) const;

 private:
  std::string file_;
  std::optional<int64_t> max_tokens_;
  SamplingRequest sampling_;
};

}  // namespace tandem::cli
