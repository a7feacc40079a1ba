#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "api/served_model.h"
#include "retrieval/encoder.h"

// OpenAI's embeddings, and reranking as Jina and Cohere have it. Any thread may call these. They
// throw what openai::describe_error() understands.
namespace tandem::api::embeddings {

// A request, checked and tokenized.
struct EncodingCall {
  std::vector<retrieval::Passage> passages;
  int64_t tokens = 0;
  // Makes the response's JSON of the passages' encodings.
  std::function<std::string(std::vector<retrieval::Embedding>)> reply;
};

EncodingCall read_embeddings(std::string_view body, const ServedModel& model);
EncodingCall read_rerank(std::string_view body, const ServedModel& model,
                         std::string_view request_id);

}  // namespace tandem::api::embeddings
