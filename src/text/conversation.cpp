#include "text/conversation.h"

#include <algorithm>
#include <array>
#include <utility>

#include "text/jinja/string_ops.h"
#include "text/tool_formats/harmony.h"
#include "text/tool_formats/tool_format.h"

namespace tandem {
namespace {

using jinja::Dict;
using jinja::Value;
using Type = Value::Type;

constexpr auto kStandardRoles = std::to_array<std::string_view>(
    {"system", "developer", "user", "assistant", "tool", "function", "ipython", "observation"});

// Returns the markers that an assistant writes within a message.
const std::vector<std::string_view>& own_markers() {
  static const std::vector<std::string_view> markers = [] {
    std::vector<std::string_view> all{"<think>",    "</think>",   "[THINK]",    "[/THINK]",
                                      "<|channel>", "<channel|>", "<mm:think>", "</mm:think>"};
    for (const ToolFormat* format : tool_formats()) {
      if (!format->has_headers())
        all.insert(all.end(), format->markers.begin(), format->markers.end());
    }
    return all;
  }();
  return markers;
}

// Templates treat the text before or between these markers as reasoning, and drop it.
constexpr auto kReasoningMarkers = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"<think>", "</think>"}, {"<mm:think>", "</mm:think>"}, {"<|channel>", "<channel|>"}});
// This noncharacter is inserted into a marker, so that a template does not find that marker.
constexpr std::string_view kMarkerBreak = "\uFDD0";

// Returns the length of any reasoning that a client left at the start of a text. If the prompt held
// its start marker, it is recognised by an end marker that starts a line.
size_t leading_reasoning_size(std::string_view text) {
  const size_t first = std::min(text.find_first_not_of(" \t\r\n"), text.size());
  for (const auto& [start, end] : kReasoningMarkers) {
    const size_t at = text.find(end);
    if (text.substr(first).starts_with(start)) {
      return at != std::string_view::npos ? at + end.size() : first + start.size();
    }
    if (at < text.find(start) && (at == 0 || text[at - 1] == '\n')) return at + end.size();
  }
  return 0;
}

MarkedText with_markers_hidden(const MarkedText& text, size_t from) {
  const std::string_view bytes = text.view();
  MarkedText result;
  size_t copied = 0;
  for (size_t at = from; (at = bytes.find('<', at)) != std::string_view::npos; ++at) {
    const std::string_view rest = bytes.substr(at);
    const auto is_here = [&](const auto& pair) {
      return rest.starts_with(pair.first) || rest.starts_with(pair.second);
    };
    // Harmony's template fails on a text that spells one of its headers.
    if (std::ranges::none_of(kReasoningMarkers, is_here) && !rest.starts_with(harmony::kChannel))
      continue;
    result.append(text, std::exchange(copied, at + 1), at + 1);
    result.append(kMarkerBreak, Origin::trusted);
  }
  result.append(text, copied, text.size());
  return result;
}

// Returns null for a field that is absent or null, and if `object` is not an object.
const Value* field(const Value& object, std::string_view name) {
  const Value* value = object.is(Type::dict) ? object.dict().find(name) : nullptr;
  return value == nullptr || value->is(Type::none) ? nullptr : value;
}

const Value* text_field(const Value& object, std::string_view name) {
  const Value* value = field(object, name);
  return value != nullptr && value->is(Type::string) ? value : nullptr;
}

Value text_content(const Value& content, size_t index) {
  if (content.is(Type::string)) return content;
  if (!content.is(Type::list)) {
    fail<RequestError>("messages[{}].content must be a string or a list of text parts.", index);
  }
  std::vector<Value> texts;
  for (const Value& part : content.items()) {
    const Value* type = text_field(part, "type");
    if (type != nullptr && type->view() != "text") {
      fail<RequestError>("messages[{}].content has a part of type '{}'. Send text only.", index,
                         printable(type->view()));
    }
    const Value* text = text_field(part, "text");
    if (text == nullptr) {
      fail<RequestError>(
          R"(Each part of messages[{}].content must be {{"type": "text", "text": "..."}}.)", index);
    }
    texts.push_back(*text);
  }
  return join(texts, Value::text("\n", Origin::request));
}

Value prepare_message(const Value& message, size_t index, const Value& no_content) {
  const Value* role = text_field(message, "role");
  if (role == nullptr) fail<RequestError>(R"(messages[{}] needs a "role", as a string.)", index);
  Dict prepared;
  for (const auto& [key, value] : message.dict().entries()) {
    if (!value.is(Type::none)) prepared.set(key, value);
  }
  const auto set = [&](std::string_view key, const Value& value) {
    prepared.set(Value::text(key), value);
  };
  const auto as_written = [&](const Value& text, bool is_content = false) {
    if (role->view() != "assistant" || !text.is(Type::string)) return text;
    return Value(with_markers_hidden(with_own_markers(text.string()),
                                     is_content ? leading_reasoning_size(text.view()) : 0));
  };
  if (std::count(kStandardRoles.begin(), kStandardRoles.end(), role->view()) != 0) {
    set("role", Value::text(role->view()));
  }
  if (const Value* content = field(message, "content")) {
    set("content", as_written(text_content(*content, index), true));
  } else if (role->view() == "assistant") {
    set("content", field(message, "tool_calls") != nullptr ? no_content : Value::text(""));
  } else {
    fail<RequestError>(R"(messages[{}] needs a "content". Only an assistant's may be null.)",
                       index);
  }
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value* reasoning = field(message, name);
    if (reasoning == nullptr) continue;
    set("reasoning_content", as_written(*reasoning));
    if (field(message, "thinking") == nullptr) set("thinking", as_written(*reasoning));
    break;
  }
  return Value(std::move(prepared));
}

Value content_part(std::string_view type, const MarkedText* text = nullptr) {
  Dict part;
  part.set(Value::text("type"), Value::text(type));
  if (text != nullptr) part.set(Value::text("text"), Value(*text));
  return Value(std::move(part));
}

Value split_at_images(const MarkedText& content, std::span<const size_t> images, size_t mark_size) {
  std::vector<Value> parts;
  size_t taken = 0;
  const auto add_text = [&](size_t end) {
    const MarkedText text = content.slice(taken, end);
    if (!text.empty() || images.empty()) parts.push_back(content_part("text", &text));
  };
  for (const size_t at : images) {
    add_text(at);
    parts.push_back(content_part("image"));
    taken = at + mark_size;
  }
  add_text(content.size());
  return Value(std::move(parts));
}

}  // namespace

Value with_parts(const Value& messages, const ContentParts& parts) {
  if (parts.image_mark.empty() && !parts.for_all) return messages;
  std::vector<Value> all = messages.items();
  for (Value& message : all) {
    const Value* content = text_field(message, "content");
    if (content == nullptr) continue;
    std::vector<size_t> images;
    if (!parts.image_mark.empty() && text_field(message, "role")->view() == "user")
      images = content->string().find_trusted(parts.image_mark);
    if (images.empty() && !parts.for_all) continue;
    Dict changed;
    for (const auto& [key, value] : message.dict().entries()) changed.set(key, value);
    changed.set(Value::text("content"),
                split_at_images(content->string(), images, parts.image_mark.size()));
    message = Value(std::move(changed));
  }
  return Value(std::move(all));
}

MarkedText with_own_markers(const MarkedText& text) {
  const std::string_view bytes = text.view();
  MarkedText marked;
  for (size_t at = 0; (at = bytes.find_first_of("<[]", at)) != std::string_view::npos; ++at) {
    const auto marker = std::ranges::find_if(
        own_markers(), [&](std::string_view each) { return bytes.substr(at).starts_with(each); });
    if (marker == own_markers().end()) continue;
    marked.append(text, marked.size(), at);
    marked.append(*marker, Origin::trusted);
    at = marked.size() - 1;
  }
  marked.append(text, marked.size(), text.size());
  return marked;
}

MarkedText with_markers_restored(const MarkedText& text) {
  MarkedText result;
  size_t copied = 0;
  for (size_t at = 0; (at = text.view().find(kMarkerBreak, at)) != std::string_view::npos;
       at += kMarkerBreak.size()) {
    if (text.origin(at, at + kMarkerBreak.size()) == Origin::request) continue;
    result.append(text, std::exchange(copied, at + kMarkerBreak.size()), at);
  }
  result.append(text, copied, text.size());
  return result;
}

Value prepare_messages(const Value* messages, const Value& no_content) {
  if (messages == nullptr || !messages->is(Type::list) || !messages->truthy()) {
    fail<RequestError>(R"("messages" must be a list with at least one message.)");
  }
  std::vector<Value> prepared;
  for (const Value& message : messages->items()) {
    prepared.push_back(prepare_message(message, prepared.size(), no_content));
  }
  return Value(std::move(prepared));
}

}  // namespace tandem
