#include "api/chat/message.h"

#include <fmt/format.h>

#include <algorithm>

#include "text/jinja/print.h"

namespace tandem::api {

void Content::add_line(ContentPart part) {
  if (parts.size() == 1 && parts[0].kind == ContentPart::Kind::text && parts[0].text.empty())
    parts.clear();
  add(std::move(part));
}

std::string ContentPart::as_text() const {
  return kind == Kind::text ? text
                            : fmt::format("[{} omitted]", kind == Kind::image ? "image" : text);
}

std::string Content::text() const {
  std::string joined;
  for (const ContentPart& part : parts) {
    if (&part != &parts.front()) joined += '\n';
    joined += part.as_text();
  }
  return joined;
}

bool Content::has_images() const {
  return std::ranges::count(parts, ContentPart::Kind::image, &ContentPart::kind) > 0;
}

ToolCall ToolCall::parse(std::optional<std::string> id, std::string name,
                         std::string_view arguments, jinja::JsonReader& reader) {
  using jinja::Value;
  if (arguments.empty()) return of(std::move(id), std::move(name), Value(jinja::Dict()));
  const std::optional<Value> parsed = reader.read_generated(arguments);
  const bool is_object = parsed && parsed->is(Value::Type::dict);
  return {std::move(id), std::move(name),
          is_object ? *parsed : Value::text(arguments, Origin::request), std::string(arguments)};
}

ToolCall ToolCall::of(std::optional<std::string> id, std::string name,
                      const jinja::Value& arguments) {
  const std::string text(jinja::to_json(arguments, {}).view());
  const bool is_object = arguments.is(jinja::Value::Type::dict);
  return {std::move(id), std::move(name),
          is_object ? arguments : jinja::Value::text(text, Origin::request), text};
}

ToolCall ToolCall::custom(std::optional<std::string> id, std::string name, std::string_view input) {
  using jinja::Value;
  jinja::Dict arguments;
  arguments.set(Value::text("input", Origin::request), Value::text(input, Origin::request));
  return of(std::move(id), std::move(name), Value(std::move(arguments)));
}

void add_message(Message message, Messages& messages) {
  std::vector<ContentPart>& parts = message.content.parts;
  if (message.role == "system" && !parts.empty() && parts.front().kind == ContentPart::Kind::text &&
      parts.front().text.starts_with("x-anthropic-billing-header")) {
    std::string& first = parts.front().text;
    first.erase(0, first.find_first_not_of('\n', first.find('\n')));
    if (first.empty()) parts.erase(parts.begin());
    if (parts.empty()) return;
  }
  messages.push_back(std::move(message));
}

}  // namespace tandem::api
