#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "api/served_model.h"
#include "retrieval/encoder.h"

// These functions read OpenAI's embeddings requests, and Jina's and Cohere's rerank requests. Any
// thread may call them. A fault in a request is a RequestError.
namespace tandem::api::embeddings {

// A request, checked and tokenized.
struct EncodingCall {
  std::vector<retrieval::Passage> passages;
  int64_t tokens = 0;
  // Makes the response's JSON from the passages' embeddings.
  std::function<std::string(std::vector<retrieval::Embedding>)> reply;
};

EncodingCall read_embeddings(std::string_view body, const ServedModel& model);
// Cohere's second version cuts long documents, and does not return them.
EncodingCall read_rerank(std::string_view body, const ServedModel& model,
                         std::string_view request_id, bool is_cohere);

}  // namespace tandem::api::embeddings
