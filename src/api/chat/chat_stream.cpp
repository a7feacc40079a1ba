#include "api/chat/chat_stream.h"

#include <algorithm>
#include <random>

#include "api/openai.h"

namespace tandem::api {
namespace {

constexpr std::string_view kData = "data:";

// Other servers put other things in these.
std::string text_in(const Field& field) {
  return field.is_string() ? std::string(*field.string()) : "";
}

Fields error_in(std::string_view body) {
  try {
    auto reader = Fields::body_reader();
    return Fields(Fields::parse(body, reader)["error"]);
  } catch (const Error&) {
    return Fields({{}, ""});
  }
}

std::string message_of(std::string_view body) {
  const std::string message = text_in(error_in(body)["message"]);
  return message.empty() ? openai::message_in(body) : message;
}

void read_usage(Fields usage, Outcome& outcome) {
  const auto count = [](const Field& field, int64_t& known) {
    known = field.integer(0).value_or(known);
  };
  count(usage["prompt_tokens"], outcome.prompt_tokens);
  count(usage["completion_tokens"], outcome.output_tokens);
  count(Fields(usage["prompt_tokens_details"])["cached_tokens"], outcome.cached_tokens);
  count(Fields(usage["completion_tokens_details"])["reasoning_tokens"], outcome.reasoning_tokens);
}

}  // namespace

RelayedError::RelayedError(int http_status, std::string_view error_body, int retry)
    : Error(message_of(error_body)),
      status(http_status),
      code(text_in(error_in(error_body)["code"])),
      field(text_in(error_in(error_body)["param"])),
      retry_seconds(retry) {
  // It goes into the log.
  const bool is_word = code.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") == std::string::npos;
  if (code.empty() || !is_word) code = "refused_by_worker";
}

RelayedError RelayedError::in_stream(std::string_view error_body) {
  RelayedError error(500, error_body);
  if (text_in(error_in(error_body)["type"]) == "invalid_request_error") error.status = 400;
  if (error.code == "shutting_down") error.status = 503;
  return error;
}

std::vector<MessageDelta> ChatStream::read(std::string_view bytes) {
  std::vector<MessageDelta> texts;
  unread_ += bytes;
  size_t start = 0;
  for (size_t end = 0; (end = unread_.find('\n', start)) != std::string::npos; start = end + 1) {
    const std::string_view line = std::string_view(unread_).substr(start, end - start);
    const size_t brace = line.find('{');
    if (!line.starts_with(kData) || brace == std::string_view::npos) continue;
    try {
      texts.push_back(read_chunk(line.substr(brace)));
    } catch (const RequestError& error) {
      throw RelayedError(502, fmt::format("The worker's stream is malformed: {}", error.what()));
    }
  }
  unread_.erase(0, start);
  return texts;
}

MessageDelta ChatStream::read_chunk(std::string_view json) {
  auto reader = Fields::body_reader();
  Fields chunk = Fields::parse(json, reader);
  if (chunk["error"].is_set()) throw RelayedError::in_stream(json);
  if (progress_.model.empty()) progress_.model = text_in(chunk["model"]);
  read_usage(Fields(chunk["usage"]), progress_.usage);
  MessageDelta text;
  for (const Field& each : chunk["choices"].items(1)) {
    Fields choice(each);
    if (const auto reason = choice["finish_reason"].string()) {
      progress_.usage.finish_reason =
          reason == "length" || reason == "tool_calls" ? *reason : "stop";
      progress_.stop_string = text_in(choice["stop_reason"]);
    }
    Fields delta(choice["delta"]);
    text.reasoning =
        text_in(delta[delta["reasoning_content"].is_set() ? "reasoning_content" : "reasoning"]);
    text.text = text_in(delta["content"]);
    for (const Field& listed : delta["tool_calls"].items()) {
      Fields call(listed);
      Fields function(call["function"]);
      ToolCallDelta piece{static_cast<int>(call["index"].integer(0, INT32_MAX).value_or(0)),
                          {},
                          text_in(function["arguments"])};
      if (progress_.call_ids.try_emplace(piece.index, text_in(call["id"])).second) {
        piece.name = text_in(function["name"]);
      }
      text.calls.push_back(std::move(piece));
    }
  }
  return text;
}

void ChatStream::check_finished() const {
  if (!progress_.usage.finish_reason.empty()) return;
  throw RelayedError(502, "The worker's stream ended early. Send the request again.");
}

std::string typed_event(std::string_view type, std::string_view members) {
  return fmt::format("event: {0}\ndata: {{\"type\":\"{0}\"{1}{2}\n\n", type,
                     members == "{}" ? "" : ",", members.substr(1));
}

std::string random_id(size_t digits) {
  std::random_device random;
  std::string id;
  while (id.size() < digits) id += fmt::format("{:08x}", random());
  return id.substr(0, digits);
}

}  // namespace tandem::api
