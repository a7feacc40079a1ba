#pragma once

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace tandem {

// The efforts are in ascending order.
inline constexpr auto kReasoningEfforts =
    std::to_array<std::string_view>({"none", "minimal", "low", "medium", "high", "xhigh", "max"});

// Describes which conversations a chat template can render without failing or dropping text. The
// defaults describe a template that accepts anything.
struct TemplateTraits {
  bool takes_system = true;
  bool shows_system_after_result = true;  // Mistral Nemo shows it only in a last user turn.
  bool takes_assistant_first = true;      // This also covers a conversation with no user at all.
  bool takes_repeated_roles = true;
  bool takes_empty_answer = true;
  bool shows_names = true;

  bool shows_calls = true;             // This includes their results.
  bool takes_parsed_arguments = true;  // If this is false, it takes them only as JSON text.
  bool takes_user_after_result = true;
  bool shows_last_call = true;  // This is a call that ends the conversation.
  bool takes_parallel_calls = true;
  bool takes_cut_arguments = true;  // These are arguments that are not a JSON object.
  bool shows_text_with_call = true;
  bool keeps_text_with_call = true;  // This includes after the turn has ended in an answer.

  bool lists_tools = true;
  bool shows_whole_schema = true;  // False if it shows only the keywords that it knows.
  bool shows_schema_without_properties = true;
  bool takes_null_type = true;

  std::vector<std::string_view> efforts{kReasoningEfforts.begin(), kReasoningEfforts.end()};

  // The traits are found by rendering short conversations. `render` takes a dict of variables, and
  // throws a RequestError if the template does.
  using Render = std::function<std::string(const jinja::Value& variables)>;
  static TemplateTraits probe(const Render& render, bool with_tools);
};

}  // namespace tandem
