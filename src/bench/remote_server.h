#pragma once

#include <optional>
#include <string>

#include "bench/load.h"

namespace tandem::bench {

// Any server of OpenAI's completions API that takes `ignore_eos`.
struct RemoteServer {
  std::string url;  // With or without /v1.
  std::optional<std::string> api_key;
  bool text_prompts = false;  // A word stands for each token id.

  // The first one that it lists.
  [[nodiscard]] std::string find_model() const;
  [[nodiscard]] Target target(const std::string& model) const;
  // The address without a user name or password.
  [[nodiscard]] std::string shown() const;
};

}  // namespace tandem::bench
