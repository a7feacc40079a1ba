#include "api/ollama/reply.h"

#include "base/utc_time.h"

namespace tandem::api::ollama {
namespace {

// A call that was cut off is left out.
void write_calls(std::span<const ToolCallDelta> calls, JsonWriter& json) {
  json.begin_list();
  for (const auto& [index, name, arguments, id] : calls) {
    const auto value = jinja::JsonReader("A call's arguments").read_generated(arguments);
    if (!value || !value->is(jinja::Value::Type::dict)) continue;
    json.begin_object().key("id").string(id).key("function").begin_object();
    json.key("index").integer(index).key("name").string(name.value_or(""));
    json.key("arguments").value(*value).end_object().end_object();
  }
  json.end_list();
}

}  // namespace

JsonWriter Reply::open(const MessageDelta& delta, bool is_done) const {
  JsonWriter json;
  json.begin_object().key("model").string(model_).key("created_at").string(format_utc(kTimeFormat));
  if (is_chat_) json.key("message").begin_object().key("role").string("assistant");
  json.key(is_chat_ ? "content" : "response").string(delta.text);
  if (!delta.reasoning.empty()) json.key("thinking").string(delta.reasoning);
  if (!delta.calls.empty()) write_calls(delta.calls, json.key("tool_calls"));
  if (is_chat_) json.end_object();
  json.key("done").boolean(is_done);
  return json;
}

std::string Reply::line(const MessageDelta& delta) const {
  return open(delta, false).end_object().take() + '\n';
}

void Reply::add(std::span<const MessageDelta> deltas) {
  if (!accepted_) {
    accepted_ = http::Clock::now();
    if (streams_) sink_.start_stream(kJsonLines);
  }
  for (const MessageDelta& delta : deltas) unsent_.append(delta);
  has_later_output_ |= first_output_ && !deltas.empty();
  if (!first_output_ && unsent_ != MessageDelta()) first_output_ = http::Clock::now();
  if (!streams_ || (unsent_.text.empty() && unsent_.reasoning.empty())) return;
  sink_.write(line({std::exchange(unsent_.reasoning, {}), std::exchange(unsent_.text, {}), {}}));
}

void Reply::finish(const serving::Outcome& outcome) {
  add({});
  if (streams_ && !unsent_.calls.empty()) sink_.write(line(std::exchange(unsent_, {})));
  JsonWriter json = open(unsent_, true);
  json.key("done_reason").string(outcome.finish_reason == "length" ? "length" : "stop");
  // Clients divide by these.
  const auto write_time = [&](std::string_view key, Time from, Time to) {
    json.key(key).integer(std::max<int64_t>(std::chrono::nanoseconds(to - from).count(), 1));
  };
  const Time now = http::Clock::now();
  const Time accepted = accepted_.value_or(now);
  // An answer that came in one piece does not show when its prompt ended, so the time is halved.
  const bool is_unclear = !has_later_output_ && outcome.output_tokens > 1;
  const Time first = is_unclear ? accepted + (now - accepted) / 2 : first_output_.value_or(now);
  write_time("total_duration", sink_.context().start, now);
  write_time("load_duration", sink_.context().start, accepted);
  json.key("prompt_eval_count").integer(outcome.prompt_tokens);
  write_time("prompt_eval_duration", accepted, first);
  json.key("eval_count").integer(outcome.output_tokens);
  write_time("eval_duration", first, now);
  const std::string last = json.end_object().take();
  if (!streams_) {
    sink_.respond(200, serving::kJson, last);
    return;
  }
  sink_.write(last + '\n');
  sink_.end_stream();
}

void Reply::finish_idle(std::string_view reason) {
  sink_.respond(200, serving::kJson,
                open({}, true).key("done_reason").string(reason).end_object().take() + '\n');
}

std::string error_body(const http::StatusError& error) {
  return JsonWriter().begin_object().key("error").string(error.what()).end_object().take();
}

}  // namespace tandem::api::ollama
