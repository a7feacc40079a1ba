#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/served_model.h"
#include "text/infill.h"

namespace tandem::api {

struct Prompt {
  std::vector<TokenId> tokens;
  std::optional<std::string> text;  // This is set if the client sent text, and wants it echoed.
  std::vector<vision::PromptImage> images{};
};

// With `add_special`, these functions add the tokens that the model expects around a prompt, but
// never a second BOS. A text that is far too long for the context is a ContextError, and is not
// tokenized.

// The text may spell control tokens.
std::vector<TokenId> encode_text(std::string_view text, bool add_special, const ServedModel& model);

// Returns the prompt for what lies between two texts.
std::vector<TokenId> encode_infill(const Infill& infill, std::string_view prefix,
                                   std::string_view suffix, bool add_special,
                                   const ServedModel& model);
// `variables` is the dict that the chat template reads. With `continues`, its last message is left
// open, as the start of the answer.
MarkedText render_chat(const jinja::Value& variables, bool continues, const ImageMarks& images,
                       const ServedModel& model);
Prompt encode_chat(const MarkedText& text, std::vector<vision::PromptImage> images,
                   bool add_special, const ServedModel& model);

}  // namespace tandem::api
