#pragma once

#include <string>
#include <string_view>

namespace tandem::api::anthropic {

// A page of the model list, as the URL's query asks for it. Each member may be empty.
struct ModelPage {
  std::string limit;
  std::string after_id;
  std::string before_id;
};

// Converts OpenAI's JSON for one model, or for a list, to Anthropic's form. A list is cut to
// `page`.
std::string models_reply(std::string_view openai_json, const ModelPage& page);

}  // namespace tandem::api::anthropic
