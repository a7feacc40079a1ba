#include "api/chat/chat_stream.h"
#include "api/field.h"
#include "api/openai.h"
#include "json/writer.h"

namespace tandem::api::openai {
namespace {

std::string_view error_type(int status) {
  if (status >= 500) return "server_error";
  return status == 429 ? "rate_limit_error" : "invalid_request_error";
}

ErrorResponse respond(int status, std::string_view code, std::string_view message,
                      std::string_view field) {
  JsonWriter json;
  json.begin_object().key("error").begin_object().key("message").string(message);
  json.key("type").string(error_type(status)).key("param");
  if (field.empty()) {
    json.null();
  } else {
    json.string(field);
  }
  json.key("code").string(code).end_object().end_object();
  return {status, json.take(), std::string(code)};
}

template <class Kind>
bool is(const std::exception& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

}  // namespace

ErrorResponse describe_error(const std::exception& error) {
  if (const auto* fault = dynamic_cast<const FieldError*>(&error)) {
    return respond(is<NotFound>(error) ? 404 : 400, fault->code(), error.what(), fault->field());
  }
  if (const auto* relayed = dynamic_cast<const RelayedError*>(&error)) {
    return respond(relayed->status, relayed->code, error.what(), relayed->field);
  }
  if (is<ResumeConflict>(error)) return make_error(409, "cannot_resume", error.what());
  if (is<ContextError>(error)) return make_error(400, "context_length_exceeded", error.what());
  // Outside a template, a Fault is a request's value of a type or depth that nothing checked.
  if (is<RequestError>(error) || is<jinja::Fault>(error))
    return make_error(400, "invalid_request", error.what());
  if (is<BusyError>(error)) return make_error(429, "queue_full", error.what());
  return make_error(500, "internal_error", error.what());
}

ErrorResponse make_error(int status, std::string_view code, std::string_view message) {
  return respond(status, code, message, {});
}

std::string message_in(std::string_view error_json) {
  constexpr size_t kMostShown = 300;
  try {
    auto reader = Fields::body_reader();
    Fields error(Fields::parse(error_json, reader)["error"]);
    return printable(error["message"].string().value_or(error_json), kMostShown);
  } catch (const Error&) {
    return printable(error_json, kMostShown);
  }
}

}  // namespace tandem::api::openai
