#include "gateway/relay/chat_chunks.h"

#include "serving/errors.h"

namespace tandem::gateway {
namespace {

using api::Field;
using api::Fields;

// Other servers may put values of other types in these members.
std::string text_in(const Field& field) {
  return field.is_string() ? std::string(*field.string()) : "";
}

void read_usage(Fields usage, serving::Outcome& outcome) {
  const auto count = [](const Field& field, int64_t& known) {
    known = field.integer(0).value_or(known);
  };
  count(usage["prompt_tokens"], outcome.prompt_tokens);
  count(usage["completion_tokens"], outcome.output_tokens);
  count(Fields(usage["prompt_tokens_details"])["cached_tokens"], outcome.cached_tokens);
  count(Fields(usage["completion_tokens_details"])["reasoning_tokens"], outcome.reasoning_tokens);
}

}  // namespace

MessageDelta ChatChunkReader::read(std::string_view json, api::ChatProgress& progress) {
  try {
    return read_members(json, progress);
  } catch (const RequestError& error) {
    throw http::StatusError(502, "refused_by_worker",
                            fmt::format("The worker's stream is malformed: {}", error.what()));
  }
}

MessageDelta ChatChunkReader::read_members(std::string_view json, api::ChatProgress& progress) {
  auto reader = Fields::body_reader();
  Fields chunk = Fields::parse(json, reader);
  if (chunk["error"].is_set()) throw serving::read_stream_error(json);
  if (progress.model.empty()) progress.model = text_in(chunk["model"]);
  read_usage(Fields(chunk["usage"]), progress.usage);
  MessageDelta text;
  for (const Field& each : chunk["choices"].items(1)) {
    Fields choice(each);
    if (const auto reason = choice["finish_reason"].string()) {
      progress.usage.finish_reason =
          reason == "length" || reason == "tool_calls" ? *reason : "stop";
      progress.stop_string = text_in(choice["stop_reason"]);
    }
    Fields delta(choice["delta"]);
    text.reasoning =
        text_in(delta[delta["reasoning_content"].is_set() ? "reasoning_content" : "reasoning"]);
    text.text = text_in(delta["content"]);
    for (const Field& listed : delta["tool_calls"].items()) {
      Fields call(listed);
      Fields function(call["function"]);
      ToolCallDelta part{static_cast<int>(call["index"].integer(0, INT32_MAX).value_or(0)),
                         {},
                         text_in(function["arguments"])};
      if (begun_calls_.insert(part.index).second) {
        part.id = text_in(call["id"]);
        part.name = text_in(function["name"]);
      }
      text.calls.push_back(std::move(part));
    }
  }
  return text;
}

}  // namespace tandem::gateway
