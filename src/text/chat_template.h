#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/jinja/template.h"
#include "text/markup.h"
#include "text/template_traits.h"
#include "text/tokenizer.h"

namespace tandem {

struct ChatMessage {
  std::string role;
  std::string content;
  int images = 0;  // This many come before the content.
};

// Says what stands for an image in a message's content and in the prompt, and how many there are.
struct ImageMarks {
  std::string_view mark;
  size_t count = 0;
};

// Turns a conversation into a prompt's tokens, as transformers' apply_chat_template does, except
// that no text of the conversation can become a control token. Threads may share one.
//
// A template that does not parse is an Error. A conversation that the template rejects or fails on
// is a RequestError that carries the template's message.
class ChatTemplate {
 public:
  // Returns the template that came with the tokenizer, or nothing if the model has none. `model`
  // names it in error messages.
  static std::optional<ChatTemplate> of_model(const std::shared_ptr<const Tokenizer>& tokenizer,
                                              std::string_view model);

  // Loads the file that --chat-template names.
  static ChatTemplate from_file(const std::filesystem::path& file,
                                std::shared_ptr<const Tokenizer> tokenizer);
  static std::string read_source(const std::filesystem::path& file);

  // `name` names the template in error messages.
  ChatTemplate(std::string_view source, std::string name,
               std::shared_ptr<const Tokenizer> tokenizer);

  // Returns the prompt for the assistant's next turn.
  [[nodiscard]] std::vector<TokenId> encode(std::span<const ChatMessage> messages) const;

  // `variables` is an object with "messages" and whatever else the template reads, such as "tools"
  // or "enable_thinking". "add_generation_prompt" defaults to true.
  [[nodiscard]] std::vector<TokenId> encode(const nlohmann::ordered_json& variables) const;

  // These are the two halves of encode(), for a caller that checks the text's size between them.
  [[nodiscard]] MarkedText render(const jinja::Value& variables,
                                  const ImageMarks& images = {}) const;
  [[nodiscard]] MarkedText render(std::span<const ChatMessage> messages,
                                  std::string_view image_mark) const;
  [[nodiscard]] std::vector<TokenId> encode_rendered(const MarkedText& prompt) const;

  // A request with tools may get another template, or another branch of it.
  [[nodiscard]] const TemplateTraits& traits(bool with_tools) const {
    return with_tools ? traits_with_tools_ : traits_;
  }
  [[nodiscard]] const Markup& markup() const { return markup_; }
  [[nodiscard]] const std::string& source() const { return source_; }

 private:
  struct Variant {
    jinja::Template program;

    bool wants_null_content;  // A message with only tool calls needs null. Most want "".
    bool wants_tool_list;     // No tools must be [], where transformers passes null.
    bool wants_parts;         // It shows no content that is a plain string.
  };

  Variant compile(std::string_view source, std::string name);
  void probe_traits();
  [[nodiscard]] MarkedText render(const jinja::Value& variables, const jinja::Limits& limits,
                                  std::string_view image_mark) const;

  std::shared_ptr<const Tokenizer> tokenizer_;
  std::string source_;
  std::vector<TokenId> markers_;
  Markup markup_;
  Variant default_;
  std::optional<Variant> tool_use_;  // Some models have a second template for requests with tools.
  TemplateTraits traits_;
  TemplateTraits traits_with_tools_;
};

}  // namespace tandem
