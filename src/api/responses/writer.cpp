#include "api/responses/writer.h"

#include <array>
#include <ctime>

#include "api/event_stream.h"
#include "api/openai/completions.h"
#include "base/utf8.h"

namespace tandem::api::responses {
namespace {

constexpr std::string_view kInProgress = "in_progress";

// Each kind of item has a row of these names.
struct Names {
  std::string_view type;
  std::string_view id_prefix;
  std::string_view text_events;
  std::string_view text_key;
};
constexpr std::array<Names, 5> kNames{
    {{"reasoning", "rs", "reasoning_text", "text"},
     {"message", "msg", "output_text", "text"},
     {"function_call", "fc", "function_call_arguments", "arguments"},
     {"custom_tool_call", "ctc", "custom_tool_call_input", "input"},
     {"", "", "", ""}}};  // A built-in call takes its names from its tool.

const Names& names_of(auto kind) { return kNames[static_cast<size_t>(kind)]; }

std::optional<jinja::Value> object_in(const std::string& json) {
  const std::optional<jinja::Value> value =
      jinja::JsonReader("A call's arguments").read_generated(json);
  return value && value->is(jinja::Value::Type::dict) ? value : std::nullopt;
}

// Returns a custom tool's input. Its arguments may have been cut off, even within an escape.
std::string input_in(std::string arguments) {
  constexpr int kLongestEscape = 12;
  std::optional<jinja::Value> object = object_in(arguments);
  for (int cut = 0; !object && cut < kLongestEscape && !arguments.empty(); ++cut) {
    object = object_in(arguments + "\"}");
    arguments.resize(utf8::previous(arguments, arguments.size()));
  }
  const jinja::Value* input = object ? object->dict().find("input") : nullptr;
  return input != nullptr && input->is(jinja::Value::Type::string) ? std::string(input->view())
                                                                   : "";
}

std::string error_object(const http::StatusError& error) {
  JsonWriter json;
  json.begin_object().key("code").string(error.status >= 500 ? "server_error" : error.code);
  return json.key("message").string(error.what()).end_object().take();
}

}  // namespace

ResponseWriter::ResponseWriter(const ResponseSpec& spec) : spec_(spec) {
  if (spec.stream) events_.push_back(whole_event("response.created", response()));
  add_heartbeat();
}

void ResponseWriter::add_heartbeat() {
  if (spec_.stream && status_ == kInProgress) {
    events_.push_back(whole_event("response.in_progress", response()));
  }
}

void ResponseWriter::write(std::span<const MessageDelta> deltas, const ChatProgress& progress) {
  progress_ = progress;
  for (const MessageDelta& delta : deltas) {
    extend(Kind::reasoning, delta.reasoning);
    extend(Kind::message, delta.text);
    for (const auto& [index, name, arguments, id] : delta.calls) {
      if (name) open_call(id, *name);
      if (items_.empty() || items_.back().kind < Kind::function_call) {
        throw http::StatusError(502, "refused_by_worker",
                                "The worker's stream has arguments of no call.");
      }
      if (items_.back().kind > Kind::function_call) {
        items_.back().text += arguments;
      } else {
        extend(Kind::function_call, arguments);
      }
    }
  }
}

void ResponseWriter::finish() {
  ended_at_ = std::time(nullptr);
  const bool is_prewarmed = spec_.max_tokens == 0;
  status_ = outcome().finish_reason == "length" && !is_prewarmed ? "incomplete" : "completed";
  if (items_.empty() && is_prewarmed) return;
  if (items_.empty()) {
    open(Kind::message);
    announce();
  }
  // A stop string may have ended a call early.
  const bool is_cut = items_.back().kind > Kind::message && !object_in(items_.back().text);
  close(is_cut ? "incomplete" : status_);
  // An agent would retry after an output limit, but it compacts its conversation after this error.
  if (progress_.has_filled_context(spec_.max_tokens.value_or(0))) {
    const std::string message =
        fmt::format("The answer filled the model's context window of {} tokens. Shorten the input.",
                    outcome().prompt_tokens + outcome().output_tokens);
    fail({400, "context_length_exceeded", message});
  }
}

void ResponseWriter::fail(const http::StatusError& error) {
  status_ = "failed";
  error_ = error_object(error);
  if (items_.empty() || items_.back().status != kInProgress) return;
  items_.back().status = "incomplete";
  if (items_.back().kind == Kind::built_in_call) items_.pop_back();
}

void ResponseWriter::drop_output() { items_.clear(); }

void ResponseWriter::conclude() {
  if (spec_.stream) events_.push_back(last_event());
}

std::string ResponseWriter::last_event() const {
  return whole_event(fmt::format("response.{}", status_), response());
}

std::string ResponseWriter::failure_event(const http::StatusError& error) const {
  return whole_event("response.failed", response("failed", error_object(error)));
}

ResponseWriter::Item& ResponseWriter::open(Kind kind) {
  close("completed");
  const std::string_view digits =
      std::string_view(spec_.id).substr(spec_.id.size() - kResponseDigits);
  return items_.emplace_back(
      Item{kind,
           fmt::format("{}_{}{:02x}", names_of(kind).id_prefix, digits, items_.size()),
           kInProgress,
           {},
           {},
           {}});
}

void ResponseWriter::open_call(const std::string& id, const std::string& name) {
  const auto known = spec_.tools.find(name);
  const ClientTool tool = known != spec_.tools.end() ? known->second : ClientTool{name, ""};
  Item& item = open(tool.built_in != nullptr ? Kind::built_in_call
                    : tool.is_custom         ? Kind::custom_tool_call
                                             : Kind::function_call);
  item.call_id = id;
  item.tool = tool;
  if (tool.built_in != nullptr) {
    item.id.insert(0, tool.built_in->id_prefix);
  } else {
    announce();
  }
}

void ResponseWriter::announce() {
  add_item_event("response.output_item.added");
  add_part_event("response.content_part.added");
}

void ResponseWriter::extend(Kind kind, std::string_view text) {
  if (text.empty()) return;
  if (items_.empty() || items_.back().kind != kind) {
    open(kind);
    announce();
  }
  items_.back().text += text;
  add_text_event("delta", "delta", text);
}

void ResponseWriter::close(std::string_view status) {
  if (items_.empty()) return;
  Item& item = items_.back();
  if (item.kind == Kind::built_in_call) {
    close_built_in_call();
    return;
  }
  item.status = status;
  if (item.kind == Kind::custom_tool_call)
    add_text_event("delta", "delta", item.text = input_in(item.text));
  add_text_event("done", names_of(item.kind).text_key, item.text);
  add_part_event("response.content_part.done");
  add_item_event("response.output_item.done");
}

// A built-in call's item cannot hold partial arguments, so it is sent only once they are whole.
void ResponseWriter::close_built_in_call() {
  if (!object_in(items_.back().text)) {
    items_.pop_back();
    return;
  }
  add_item_event("response.output_item.added");
  items_.back().status = "completed";
  add_item_event("response.output_item.done");
}

void ResponseWriter::add_event(std::string_view type, JsonWriter& members) {
  if (!spec_.stream) return;
  members.key("sequence_number").integer(std::ssize(events_));
  events_.push_back(typed_event(type, members.end_object().take()));
}

std::string ResponseWriter::whole_event(std::string_view type, const std::string& response) const {
  return typed_event(
      type, fmt::format(R"({{"response":{},"sequence_number":{}}})", response, events_.size()));
}

JsonWriter ResponseWriter::about_item() const {
  JsonWriter json;
  json.begin_object().key("item_id").string(items_.back().id);
  json.key("output_index").integer(std::ssize(items_) - 1);
  if (items_.back().kind <= Kind::message) json.key("content_index").integer(0);
  return json;
}

void ResponseWriter::add_text_event(std::string_view stage, std::string_view key,
                                    std::string_view text) {
  const Item& item = items_.back();
  JsonWriter json = about_item();
  json.key(key).string(text);
  if (item.kind == Kind::message) json.key("logprobs").raw("[]");
  if (key == "arguments") json.key("name").string(item.tool.name);
  add_event(fmt::format("response.{}.{}", names_of(item.kind).text_events, stage), json);
}

void ResponseWriter::add_part_event(std::string_view type) {
  if (items_.back().kind > Kind::message) return;
  JsonWriter json = about_item();
  write_part(items_.back(), json.key("part"));
  add_event(type, json);
}

void ResponseWriter::add_item_event(std::string_view type) {
  JsonWriter json;
  write_item(items_.back(),
             json.begin_object().key("output_index").integer(std::ssize(items_) - 1).key("item"));
  add_event(type, json);
}

void ResponseWriter::write_part(const Item& item, JsonWriter& json) {
  json.begin_object()
      .key("type")
      .string(names_of(item.kind).text_events)
      .key("text")
      .string(item.text);
  if (item.kind == Kind::message) json.key("annotations").raw("[]").key("logprobs").raw("[]");
  json.end_object();
}

void ResponseWriter::write_item(const Item& item, JsonWriter& json) {
  const Names& names = names_of(item.kind);
  json.begin_object().key("id").string(item.id).key("status").string(item.status).key("type");
  if (const BuiltInTool* tool = item.tool.built_in) {
    json.string(fmt::format("{}_call", tool->type)).key("call_id").string(item.call_id);
    if (tool->type == "tool_search") json.key("execution").string("client");
    json.key(tool->arguments_key).value(*object_in(item.text)).end_object();
    return;
  }
  json.string(names.type);
  if (item.kind == Kind::reasoning) json.key("summary").raw("[]");
  if (item.kind == Kind::message) json.key("role").string("assistant");
  if (item.kind <= Kind::message) {
    json.key("content").begin_list();
    if (!item.text.empty() || item.status != kInProgress) write_part(item, json);
    json.end_list();
  } else {
    json.key("call_id").string(item.call_id).key("name").string(item.tool.name);
    if (!item.tool.space.empty()) json.key("namespace").string(item.tool.space);
    // Without this, Codex passes on a sub-agent's task as encrypted content.
    if (!item.tool.space.empty() && !item.tool.is_custom)
      json.key("encrypted_function_args").raw("[]");
    json.key(names.text_key).string(item.text);
  }
  json.end_object();
}

std::vector<history::Item> ResponseWriter::output() const {
  std::vector<history::Item> output;
  for (const Item& item : items_) {
    JsonWriter json;
    write_item(item, json);
    output.push_back({item.id, json.take()});
  }
  return output;
}

std::string ResponseWriter::response(std::string_view status, std::string_view error) const {
  JsonWriter json;
  json.begin_object().key("id").string(spec_.id).key("object").string("response");
  json.key("created_at").integer(spec_.created).key("status").string(status);
  json.key("completed_at").value(status_ == "completed" ? jinja::Value(ended_at_) : jinja::Value());
  json.key("model").string(spec_.model.empty() ? progress_.model : spec_.model);
  json.key("error").raw(error).key("incomplete_details");
  json.raw(status_ == "incomplete" ? R"({"reason":"max_output_tokens"})" : "null");
  json.key("output").begin_list();
  for (const Item& item : items_) {
    if (item.kind != Kind::built_in_call || item.status != kInProgress) write_item(item, json);
  }
  json.end_list().key("usage");
  const serving::Outcome& usage = outcome();
  if (usage.finish_reason.empty() || status_ == kInProgress) {
    json.null();
  } else {
    json.begin_object().key("input_tokens").integer(usage.prompt_tokens);
    json.key("input_tokens_details")
        .begin_object()
        .key("cached_tokens")
        .integer(usage.cached_tokens);
    json.key("cache_write_tokens").integer(0);
    json.end_object()
        .key("output_tokens")
        .integer(usage.output_tokens)
        .key("output_tokens_details");
    json.begin_object().key("reasoning_tokens").integer(usage.reasoning_tokens).end_object();
    json.key("total_tokens").integer(usage.prompt_tokens + usage.output_tokens).end_object();
  }
  return json.take() + "," + spec_.settings.substr(1);
}

}  // namespace tandem::api::responses
