#include "api/generation/prompt.h"

#include <algorithm>

#include "api/field.h"
#include "api/limits.h"
#include "engine/generator.h"
#include "text/conversation.h"
#include "text/tool_formats/tool_format.h"
#include "vision/image_prompt.h"

namespace tandem::api {
namespace {

// Removes an empty reasoning block that the template has opened or closed, so that an answer can
// open its own.
MarkedText without_empty_reasoning(const MarkedText& prompt, const Markup& markup) {
  const auto trimmed = [](std::string_view text) {
    return text.substr(0, text.find_last_not_of(" \n") + 1);
  };
  std::string_view text = trimmed(prompt.view());
  size_t start = prompt.size();
  // Some templates close the block without opening it.
  for (const std::string_view marker : {markup.reasoning_end, markup.reasoning_start}) {
    if (!text.ends_with(marker)) continue;
    start = text.size() - marker.size();
    text = trimmed(text.substr(0, start));
  }
  return prompt.origin(start, prompt.size()) == Origin::trusted ? prompt.slice(0, start) : prompt;
}

void check_size(size_t bytes, const ServedModel& model) {
  const size_t limit =
      std::max(limits::kTextBytes, limits::kTextBytesPerContextToken * model.context_length);
  if (bytes <= limit) return;
  fail<ContextError>(
      "This model's maximum context length is {} tokens, and the prompt has {} bytes of text, of "
      "which at most {} are tokenized. Shorten it.",
      model.context_length, bytes, limit);
}

}  // namespace

std::vector<TokenId> encode_text(std::string_view text, bool add_special,
                                 const ServedModel& model) {
  check_size(text.size(), model);
  std::vector<TokenId> tokens = model.tokenizer->encode(text, {.add_special = false});
  if (add_special) model.tokenizer->add_missing_special(tokens);
  return tokens;
}

std::vector<TokenId> encode_infill(const Infill& infill, std::string_view prefix,
                                   std::string_view suffix, bool add_special,
                                   const ServedModel& model) {
  check_size(prefix.size() + suffix.size(), model);
  std::vector<TokenId> tokens = infill.encode(prefix, suffix);
  if (add_special) model.tokenizer->add_missing_special(tokens);
  return tokens;
}

MarkedText render_chat(const jinja::Value& variables, bool continues, const ImageMarks& images,
                       const ServedModel& model) {
  if (!continues) return model.chat_template->render(variables, images);
  using jinja::Value;
  std::vector<Value> messages = variables.dict().find("messages")->items();
  const Value* begun = messages.back().dict().find("content");
  const MarkedText start = begun != nullptr ? with_own_markers(begun->string()) : MarkedText();
  messages.pop_back();
  jinja::Dict before;
  for (const auto& [key, value] : variables.dict().entries()) before.set(key, value);
  before.set(Value::text("messages"), Value(std::move(messages)));
  before.set(Value::text("add_generation_prompt"), true);
  MarkedText text = model.chat_template->render(Value(std::move(before)), images);
  const Markup& markup = model.chat_template->markup();
  if (markup.tools->has_headers()) {
    text.append(Value::text(markup.tools->headers->answer).string());
  } else if (!markup.reasoning_start.empty() && start.view().starts_with(markup.reasoning_start)) {
    text = without_empty_reasoning(text, markup);
  }
  text.append(start);
  return text;
}

Prompt encode_chat(const MarkedText& text, std::vector<vision::PromptImage> images,
                   bool add_special, const ServedModel& model) {
  check_size(text.size(), model);
  Prompt prompt{{}, std::nullopt, std::move(images)};
  if (!prompt.images.empty()) {
    prompt.tokens = vision::encode_with_images(text, prompt.images, *model.images.rules,
                                               *model.chat_template, *model.tokenizer, add_special);
    return prompt;
  }
  prompt.tokens = model.chat_template->encode_rendered(text);
  if (add_special) model.tokenizer->add_missing_special(prompt.tokens);
  return prompt;
}

}  // namespace tandem::api
