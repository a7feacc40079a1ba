#pragma once

#include <exception>
#include <span>
#include <string>
#include <string_view>

#include "api/generation/call.h"
#include "api/served_model.h"

// OpenAI's dialect, with vLLM's extensions. These functions do no I/O, and any thread may call
// them. Those that take a body may need a second or more for a large one, and throw what
// describe_error() understands. The model must outlive a Call.
namespace tandem::api::openai {

// `request_id` becomes part of the response's id. Only requests with the same `tenant` share a
// compiled grammar.
Call chat_completion(std::string_view body, const ServedModel& model, std::string_view request_id,
                     std::string_view tenant = "");
Call completion(std::string_view body, const ServedModel& model, std::string_view request_id,
                std::string_view tenant = "");

// Each returns a JSON body.
std::string tokenize(std::string_view body, const ServedModel& model);
std::string detokenize(std::string_view body, const ServedModel& model);

struct OfferedModel {
  std::shared_ptr<const ServedModel> model;
  std::string_view status;  // Empty unless it is one of a pool.
};
std::string list_models(std::span<const OfferedModel> models);
std::string show_model(std::string_view name, std::span<const OfferedModel> models);

// What a request that sets nothing is sampled with, as a JSON object.
std::string default_sampling(const ServedModel& model);

// The index of the model that a request means. With no name, that is the only one of the type.
size_t choose_model(std::string_view name, std::optional<ModelType> type,
                    std::span<const OfferedModel> models);

// Throws unless the model is of the type that a route needs.
void check_model_type(const ServedModel& model, ModelType wanted);

struct ErrorResponse {
  int status;
  std::string body;
  std::string code;  // For the log, which must not get the message: it may quote the request.
};

// A RequestError is 400 (404 if it is NotFound, 409 for a ResumeConflict), a BusyError 429, and
// anything else 500.
ErrorResponse describe_error(const std::exception& error);

// For failures that the front end finds by itself. `code` is such as "invalid_api_key".
ErrorResponse make_error(int status, std::string_view code, std::string_view message);

// The message in an error's JSON, fit for a log line.
std::string message_in(std::string_view error_json);

// For a stream: what keeps a silent one open, and what ends one with this error body.
inline constexpr std::string_view kHeartbeat = ": keep-alive\n\n";
std::string stream_failure(std::string_view error_body);

// Reads the operator's --override-generation-config and --default-chat-template-kwargs into
// `model`. A mistake is a UsageError.
void set_generation_defaults(std::string_view json, ServedModel& model);
void set_template_arguments(std::string_view json, ServedModel& model);

}  // namespace tandem::api::openai
