#include "serving/errors.h"

#include <charconv>

#include <simdjson.h>

#include <algorithm>

#include "engine/generator.h"
#include "history/history.h"
#include "json/writer.h"
#include "serving/warnings.h"
#include "text/jinja/sandbox.h"

namespace tandem::serving {
namespace {

constexpr size_t kMostShownBytes = 300;

std::string_view error_type(int status) {
  if (status >= 500) return "server_error";
  return status == 429 ? "rate_limit_error" : "invalid_request_error";
}

template <class Kind>
bool is_a(const std::exception& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

// The members of an error's JSON. One that is missing, or that is not a string, is empty.
struct ErrorMembers {
  explicit ErrorMembers(std::string_view body) {
    simdjson::dom::parser parser;
    const auto error = parser.parse(body.data(), body.size())["error"];
    // Ollama's routes give the message alone.
    if (std::string_view text; error.get(text) == simdjson::SUCCESS) message = text;
    for (const auto& [key, member] :
         {std::pair{"message", &message}, {"type", &type}, {"code", &code}, {"param", &param}}) {
      if (std::string_view text; error[key].get(text) == simdjson::SUCCESS) *member = text;
    }
  }

  std::string message;
  std::string type;
  std::string code;
  std::string param;
};

http::StatusError error_of(int status, const ErrorMembers& members, std::string_view body) {
  // The code goes into the log, so it must be a plain word.
  const bool is_word =
      !members.code.empty() &&
      members.code.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == std::string::npos;
  http::StatusError error(
      status, is_word ? members.code : "refused_by_worker",
      members.message.empty() ? printable(body, kMostShownBytes) : members.message);
  error.field = members.param;
  return error;
}

}  // namespace

http::StatusError to_status_error(const std::exception& error) {
  if (const auto* typed = dynamic_cast<const http::StatusError*>(&error)) return *typed;
  if (const auto* fault = dynamic_cast<const FieldError*>(&error)) {
    http::StatusError typed(is_a<NotFound>(error) ? 404 : 400, fault->code(), error.what());
    typed.field = fault->field();
    return typed;
  }
  if (const auto* busy = dynamic_cast<const BusyError*>(&error)) {
    return {429, "queue_full", error.what(), std::max(busy->retry_seconds(), 1)};
  }
  if (is_a<history::Unavailable>(error)) {
    // The cause names the database's address, which is not for clients.
    warn_rarely(fmt::format("the history is unavailable: {}", error.what()));
    return {503, "history_unavailable", "The history's database is unavailable. Try again shortly.",
            2};
  }
  if (is_a<ResumeConflict>(error)) return {409, "cannot_resume", error.what()};
  if (is_a<ContextError>(error)) return {400, "context_length_exceeded", error.what()};
  // Outside a template, a Fault is a request's value of a type or depth that nothing checked.
  if (is_a<RequestError>(error) || is_a<jinja::Fault>(error))
    return {400, "invalid_request", error.what()};
  return {500, "internal_error", error.what()};
}

std::string error_json(const http::StatusError& error) {
  JsonWriter json;
  json.begin_object().key("error").begin_object().key("message").string(error.what());
  json.key("type").string(error_type(error.status)).key("param");
  error.field.empty() ? json.null() : json.string(error.field);
  return json.key("code").string(error.code).end_object().end_object().take();
}

http::StatusError read_error(int status, std::string_view body) {
  return error_of(status, ErrorMembers(body), body);
}

http::StatusError read_error(int status, std::string_view body, const http::Headers& headers) {
  http::StatusError error = read_error(status, body);
  const std::string_view retry = http::find_header(headers, "Retry-After");
  std::from_chars(retry.begin(), retry.end(), error.retry_seconds);
  return error;
}

http::StatusError read_stream_error(std::string_view body) {
  const ErrorMembers members(body);
  const int status = members.code == "shutting_down"           ? 503
                     : members.type == "invalid_request_error" ? 400
                                                               : 500;
  return error_of(status, members, body);
}

std::string message_in(std::string_view body) {
  const ErrorMembers members(body);
  return printable(members.message.empty() ? body : members.message, kMostShownBytes);
}

}  // namespace tandem::serving
