#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/json_input.h"

namespace tandem::api {

struct ContentPart {
  enum class Kind : uint8_t {
    text,
    image,    // `text` is its URL, which may be a data URL.
    omitted,  // No model reads this medium, such as a sound. `text` names the medium.
  };

  // Returns the text, or else a note that the medium is omitted.
  [[nodiscard]] std::string as_text() const;

  Kind kind;
  std::string text;
  // The rest are for an image. Errors name it by `field`.
  std::string field{};
  bool is_new = false;  // See omit_medium().
  bool low_detail = false;
};

// A message's content is a list of parts.
struct Content {
  static Content of(std::string_view text) {
    return {{{ContentPart::Kind::text, std::string(text)}}};
  }

  void add(ContentPart part) { parts.push_back(std::move(part)); }
  void add(std::string_view text) { add({ContentPart::Kind::text, std::string(text)}); }
  // Adds a part in place of a sole empty text, so that the content does not open with a blank line.
  void add_line(ContentPart part);
  // Joins the parts, each on a line of its own.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] bool has_images() const;

  std::vector<ContentPart> parts;
};

struct ToolCall {
  // Clients send arguments as JSON text, and templates expect the object. `reader` parses the text.
  static ToolCall parse(std::optional<std::string> id, std::string name, std::string_view arguments,
                        jinja::JsonReader& reader);
  // Makes a call whose arguments are parsed already.
  static ToolCall of(std::optional<std::string> id, std::string name,
                     const jinja::Value& arguments);
  // Templates know only functions, so a custom tool's free text becomes a function's one argument.
  static ToolCall custom(std::optional<std::string> id, std::string name, std::string_view input);

  std::optional<std::string> id;
  std::string name;
  jinja::Value arguments;  // This is a dict, or the client's text if that was not an object.
  std::string arguments_text;
};

// A message of a chat, independent of any protocol.
struct Message {
  static Message of(std::string_view role, Content content, std::string field) {
    return {std::string(role), std::move(content), {}, {}, {}, {}, std::move(field)};
  }

  std::string role;  // This is "system", "user", "assistant" or "tool".
  Content content;
  std::optional<std::string> name;
  std::optional<std::string> reasoning;
  std::optional<std::string> tool_call_id;
  std::vector<ToolCall> tool_calls;
  std::string field;  // Errors name the message by this path in the request, such as "input[3]".
};

using Messages = std::vector<Message>;

// Appends a message. Claude Code starts its system prompt with a billing header, whose changing
// value would defeat the cache, so that line is dropped, and a message that had nothing else.
void add_message(Message message, Messages& messages);

inline void add_paragraph(std::string& text, std::string_view paragraph) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

inline void add_line(std::string& text, std::string_view line) {
  if (!text.empty()) text += '\n';
  text += line;
}

}  // namespace tandem::api
