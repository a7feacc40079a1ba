#pragma once

#include "cli/flags/engine_flags.h"
#include "train/data/prompts.h"

namespace tandem::cli {

// The flags of the commands that answer a file of prompts.
class PromptFlags {
 public:
  void declare(Flags& flags);
  void check() const;  // Throws a UsageError.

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
