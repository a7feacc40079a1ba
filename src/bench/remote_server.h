#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "bench/load.h"
#include "json/value.h"

namespace tandem::bench {

// Any server with OpenAI's completions API that honours `ignore_eos`.
struct RemoteServer {
  std::string url;  // It may or may not end in /v1.
  std::optional<std::string> api_key;
  bool text_prompts = false;  // True sends a word in place of each token id.

  // Returns the entries of /v1/models.
  [[nodiscard]] std::vector<JsonValue> list_models() const;
  // Makes a pool load the model, and keep it until it has been idle for `keep_time`.
  void load(const std::string& model, std::chrono::milliseconds keep_time) const;
  // Returns the first model that the server lists.
  [[nodiscard]] std::string find_model() const;
  [[nodiscard]] Target target(const std::string& model) const;
  // The address without a user name or password.
  [[nodiscard]] std::string shown() const;
};

}  // namespace tandem::bench
