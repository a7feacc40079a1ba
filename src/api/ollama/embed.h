#pragma once

#include "api/ollama/request.h"

namespace tandem::api::ollama {

// A request to /api/embed, or to the older /api/embeddings, which takes one text.
struct EmbedRequest {
  std::string model;  // This is the name as the client wrote it.
  std::string served_name;
  bool is_single = false;
  std::optional<KeepAlive> keep_alive;
  std::string body;  // This is for /v1/embeddings. It is empty if there is no text.
};

// A fault in the body is a RequestError.
EmbedRequest read_embed_request(std::string_view body, bool is_single, const Catalog& catalog);

// Responds, or attaches a task that will.
void start_embedding(const Host& host, EmbedRequest request, serving::ResponseSink& sink);

}  // namespace tandem::api::ollama
