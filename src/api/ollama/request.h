#pragma once

#include <variant>

#include "api/ollama/models.h"
#include "api/ollama/routes.h"

namespace tandem::api::ollama {

// A request to /api/chat or /api/generate.
struct Request {
  struct Completion {
    std::string body;  // This is for /v1/completions.
  };

  std::string model;  // This is the name as the client wrote it.
  std::string served_name;
  bool is_loaded = false;
  bool is_tandem = false;
  bool is_chat = false;
  bool stream = true;
  std::optional<KeepAlive> keep_alive;
  // A request with no prompt only loads or unloads the model.
  std::variant<std::monostate, ChatRequest, Completion> work;
};

// A fault in a body is a RequestError.
Request read_request(std::string_view body, bool is_chat, const Catalog& catalog);

// Reads seconds, or a duration such as "1h30m".
std::optional<KeepAlive> read_keep_alive(const Field& field);

}  // namespace tandem::api::ollama
