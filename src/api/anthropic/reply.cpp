#include "api/anthropic/reply.h"

#include <array>
#include <charconv>
#include <utility>
#include "api/event_stream.h"
#include "json/writer.h"

namespace tandem::api::anthropic {
namespace {

// Clients resend a thinking block's signature, and some drop a block that has none. The server
// never checks it.
constexpr std::string_view kSignature = "unsigned";

// A call that was cut off has no input.
void write_input(std::string_view arguments, JsonWriter& json) {
  const std::optional<jinja::Value> value =
      jinja::JsonReader("A call's arguments").read_generated(arguments);
  json.value(value && value->is(jinja::Value::Type::dict) ? *value : jinja::Value(jinja::Dict()));
}

std::string_view error_type(int status) {
  constexpr std::pair<int, std::string_view> kTypes[]{
      {401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"},
      {413, "request_too_large"},    {429, "rate_limit_error"}, {503, "overloaded_error"}};
  for (const auto& [known, type] : kTypes) {
    if (status == known) return type;
  }
  return status < 500 ? "invalid_request_error" : "api_error";
}

// Clients know a full context by these words, and then compact the conversation.
std::string too_long(std::string_view message) {
  std::array<int64_t, 2> numbers{};  // These are the context's length, and then the prompt's.
  std::string_view rest = message;
  for (int64_t& number : numbers) {
    rest.remove_prefix(std::min(rest.find_first_of("0123456789"), rest.size()));
    rest.remove_prefix(std::from_chars(rest.begin(), rest.end(), number).ptr - rest.begin());
  }
  if (rest.starts_with(" bytes")) return fmt::format("prompt is too long: {}", message);
  return fmt::format("prompt is too long: {} tokens > {} maximum", numbers[1], numbers[0] - 1);
}

}  // namespace

std::string MessageWriter::write(std::span<const MessageDelta> deltas,
                                 const ChatProgress& progress) {
  progress_ = progress;
  for (const MessageDelta& delta : deltas) {
    if (!std::exchange(started_, true)) {
      JsonWriter json;
      write_message(false, json.begin_object().key("message"));
      events_ += typed_event("message_start", json.end_object().take());
    }
    extend(Kind::thinking, delta.reasoning);
    extend(Kind::text, delta.text);
    for (const auto& [index, name, arguments, id] : delta.calls) {
      if (name) open({Kind::tool_use, "", id, *name});
      extend(Kind::tool_use, arguments);
    }
  }
  return std::exchange(events_, {});
}

std::string MessageWriter::finish() {
  close();
  JsonWriter json;
  write_stop(json.begin_object().key("delta").begin_object());
  write_usage(json.end_object());
  events_ += typed_event("message_delta", json.end_object().take());
  return std::exchange(events_, {}) + typed_event("message_stop", "{}");
}

std::string MessageWriter::message() const {
  JsonWriter json;
  write_message(true, json);
  return json.take();
}

void MessageWriter::open(Block block) {
  close();
  JsonWriter json;
  json.begin_object().key("index").integer(std::ssize(blocks_)).key("content_block");
  write_block(blocks_.emplace_back(std::move(block)), json);
  events_ += typed_event("content_block_start", json.end_object().take());
}

void MessageWriter::close() {
  if (blocks_.empty()) return;
  if (blocks_.back().kind == Kind::thinking) send_delta("signature_delta", "signature", kSignature);
  events_ +=
      typed_event("content_block_stop", fmt::format(R"({{"index":{}}})", blocks_.size() - 1));
}

void MessageWriter::extend(Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (blocks_.empty() || blocks_.back().kind != kind) open({kind, "", "", ""});
  blocks_.back().text += text;
  if (kind == Kind::thinking) send_delta("thinking_delta", "thinking", text);
  if (kind == Kind::text) send_delta("text_delta", "text", text);
  if (kind == Kind::tool_use) send_delta("input_json_delta", "partial_json", text);
}

void MessageWriter::send_delta(std::string_view type, std::string_view key, std::string_view text) {
  JsonWriter json;
  json.begin_object().key("index").integer(std::ssize(blocks_) - 1).key("delta").begin_object();
  json.key("type").string(type).key(key).string(text);
  events_ += typed_event("content_block_delta", json.end_object().end_object().take());
}

void MessageWriter::write_block(const Block& block, JsonWriter& json) {
  json.begin_object().key("type");
  if (block.kind == Kind::thinking) {
    json.string("thinking").key("thinking").string(block.text);
    json.key("signature").string(block.text.empty() ? "" : kSignature);
  } else if (block.kind == Kind::text) {
    json.string("text").key("text").string(block.text);
  } else {
    json.string("tool_use").key("id").string(block.id).key("name").string(block.name);
    write_input(block.text, json.key("input"));
  }
  json.end_object();
}

void MessageWriter::write_message(bool is_whole, JsonWriter& json) const {
  json.begin_object().key("id").string(id_).key("type").string("message");
  json.key("role").string("assistant").key("model").string(progress_.model);
  json.key("content").begin_list();
  for (const Block& block : blocks_) write_block(block, json);
  json.end_list();
  if (is_whole) {
    write_stop(json);
    write_usage(json);
  } else {
    json.key("stop_reason").null().key("stop_sequence").null().key("usage").begin_object();
    json.key("input_tokens")
        .integer(outcome().prompt_tokens)
        .key("output_tokens")
        .integer(0)
        .end_object();
  }
  json.end_object();
}

void MessageWriter::write_stop(JsonWriter& json) const {
  const std::string& reason = outcome().finish_reason;
  const std::string& stop_string = progress_.stop_string;
  const bool met_string = reason == "stop" && !stop_string.empty();
  json.key("stop_reason")
      .string(progress_.has_filled_context(max_tokens_) ? "model_context_window_exceeded"
              : reason == "length"                      ? "max_tokens"
              : reason == "tool_calls"                  ? "tool_use"
              : met_string                              ? "stop_sequence"
                                                        : "end_turn");
  json.key("stop_sequence").value(met_string ? jinja::Value::text(stop_string) : jinja::Value());
}

// Anthropic's input_tokens counts only the tokens that were not cached.
void MessageWriter::write_usage(JsonWriter& json) const {
  const serving::Outcome& usage = outcome();
  json.key("usage")
      .begin_object()
      .key("input_tokens")
      .integer(usage.prompt_tokens - usage.cached_tokens);
  json.key("cache_creation_input_tokens").integer(0);
  json.key("cache_read_input_tokens").integer(usage.cached_tokens);
  json.key("output_tokens")
      .integer(usage.output_tokens)
      .key("output_tokens_details")
      .begin_object();
  json.key("thinking_tokens").integer(usage.reasoning_tokens).end_object().end_object();
}

std::string error_body(const http::StatusError& error) {
  JsonWriter json;
  json.begin_object().key("type").string("error").key("error").begin_object();
  json.key("type").string(error_type(error.status)).key("message");
  json.string(error.code == "context_length_exceeded" ? too_long(error.what()) : error.what());
  return json.end_object().end_object().take();
}

std::string stream_failure(const http::StatusError& error) {
  return fmt::format("event: error\ndata: {}\n\n", error_body(error));
}

}  // namespace tandem::api::anthropic
