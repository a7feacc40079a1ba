#pragma once

#include <string>
#include <string_view>

namespace tandem::api::anthropic {

// From the query. Each may be empty.
struct ModelPage {
  std::string limit;
  std::string after_id;
  std::string before_id;
};

// Anthropic's form of one model, or of a page of a list, from OpenAI's.
std::string models_reply(std::string_view openai_json, const ModelPage& page);

}  // namespace tandem::api::anthropic
