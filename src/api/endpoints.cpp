#include "api/endpoints.h"

#include <algorithm>

#include "api/audio/routes.h"
#include "api/embeddings/routes.h"
#include "api/images/routes.h"
#include "api/llama_cpp/routes.h"
#include "api/openai/routes.h"
#include "http/form.h"

namespace tandem::api {
namespace {

constexpr Endpoint traced_as(std::string_view operation, Endpoint endpoint) {
  endpoint.operation = operation;
  return endpoint;
}

constexpr Endpoint kEndpoints[]{
    traced_as("chat",
              {kTextModel.path, &kTextModel, openai::start_chat_completion, /*generates=*/true}),
    traced_as("text_completion",
              {"/v1/completions", &kTextModel, openai::start_completion, /*generates=*/true}),
    {.path = openai::kTokenizePath,
     .model_type = &kTextModel,
     .start = openai::start_tokenize,
     .needs_only_tokenizer = true},
    {.path = "/detokenize",
     .model_type = &kTextModel,
     .start = openai::start_detokenize,
     .needs_only_tokenizer = true},
    traced_as("text_completion",
              {"/completion", &kTextModel, llama_cpp::start_completion, /*generates=*/true,
               /*resumes=*/false}),
    traced_as("text_completion", {"/infill", &kTextModel, llama_cpp::start_infill,
                                  /*generates=*/true, /*resumes=*/false}),
    {"/apply-template", &kTextModel, llama_cpp::start_apply_template},
    traced_as("generate_content",
              {images::kImageModel.path, &images::kImageModel, images::start_generation}),
    {.path = images::kEditsPath,
     .model_type = &images::kImageModel,
     .start = images::start_edit,
     .takes_form = true,
     .operation = "generate_content"},
    traced_as("embeddings", {embeddings::kEmbeddingModel.path, &embeddings::kEmbeddingModel,
                             embeddings::start_embeddings}),
    traced_as("rerank",
              {embeddings::kRerankModel.path, &embeddings::kRerankModel, embeddings::start_rerank}),
    traced_as("rerank", {"/v2/rerank", &embeddings::kRerankModel, embeddings::start_cohere_rerank}),
    {.path = audio::kSpeechModel.path,
     .model_type = &audio::kSpeechModel,
     .start = audio::start_transcription,
     .takes_form = true,
     .operation = "transcription"},
    {.path = "/v1/audio/translations",
     .model_type = &audio::kSpeechModel,
     .start = audio::start_translation,
     .takes_form = true,
     .operation = "transcription"},
};

}  // namespace

std::string_view Endpoint::form_type(const http::Request& request) const {
  const std::string_view type = takes_form ? request.header("Content-Type") : "";
  return http::is_form(type) ? type : "";
}

std::span<const Endpoint> endpoints() { return kEndpoints; }

const Endpoint& endpoint_at(std::string_view path) {
  return *std::ranges::find(kEndpoints, path, &Endpoint::path);
}

}  // namespace tandem::api
