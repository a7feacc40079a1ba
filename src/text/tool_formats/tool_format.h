#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/json/json_rules.h"
#include "text/jinja/value.h"

namespace tandem {

class CallGrammar;
class CallReader;

// Maps each function's name to the JSON Schema of its parameters.
using ToolSchemas = std::map<std::string, jinja::Value, std::less<>>;

// NOLINTBEGIN(readability-redundant-member-init): lets a format leave these members out.

// The quirks are what a format's templates and models need, where probing a template cannot reveal
// it. The server reshapes a conversation accordingly.
struct FormatQuirks {
  // The template takes only call ids of nine letters or digits.
  bool needs_short_ids = false;
  // The template writes results inside the assistant's turn, before that turn's text. It needs a
  // result for every call, and a name on every result.
  bool nests_results = false;
  // The model may start reasoning even after the prompt has closed an empty reasoning block.
  bool reopens_reasoning = false;
  // The template shows descriptions and "nullable" at any depth of a schema, and never a default.
  // Other templates are trusted only with the top-level parameters.
  bool shows_nested_schemas = false;
  // The template mistakes a parameter with one of these names for a keyword, and drops it.
  std::span<const std::string_view> reserved_parameters = {};
  // If this is not empty, the model knows only these reasoning efforts, in ascending order, and
  // cannot turn reasoning off.
  std::span<const std::string_view> efforts = {};
};

// A ToolFormat says how a family of models writes tool calls. Each format is one file in this
// folder, and one row of tool_formats().
struct ToolFormat {
  std::string_view name;  // A constraint that is sent to a gRPC worker names the format by this.
  // Tells whether a chat template writes calls in this format.
  bool (*recognizes)(std::string_view template_source);
  std::span<const std::string_view> starts;   // Calls begin with one of these texts.
  std::span<const std::string_view> markers;  // These texts may be, or contain, special tokens.
  // This is set if a call can only be the whole answer, and so may look like an answer in JSON. It
  // returns the openings that can only be a call of `function`.
  std::vector<std::string> (*whole_answer_starts)(std::string_view function) = nullptr;
  // This is set if the output is a series of messages with headers. It is the answer's header.
  std::string_view answer_header = {};

  grammar::JsonRules::Layout layout = grammar::JsonRules::Layout::fixed;
  grammar::JsonRules::Form form = grammar::JsonRules::Form::json;
  // Adds the grammar of the calls. `from` is just after the first call's start, or before it where
  // the call is a whole answer or a message of its own.
  void (*add_calls)(CallGrammar& calls, grammar::Node from);
  // `schemas` must outlive the reader.
  std::unique_ptr<CallReader> (*make_reader)(const ToolSchemas& schemas);

  FormatQuirks quirks = {};

  [[nodiscard]] bool is_whole_answer() const { return whole_answer_starts != nullptr; }
  [[nodiscard]] bool has_headers() const { return !answer_header.empty(); }
};

// NOLINTEND(readability-redundant-member-init)

extern const ToolFormat kGemmaFormat;
extern const ToolFormat kHarmonyFormat;
extern const ToolFormat kHermesFormat;
extern const ToolFormat kLlama3Format;
extern const ToolFormat kMistralFormat;
extern const ToolFormat kMistralNamedFormat;
extern const ToolFormat kQwenXmlFormat;

// Returns every format. A template has the first one that recognizes it.
std::span<const ToolFormat* const> tool_formats();

inline bool mentions(std::string_view template_source, std::string_view text) {
  return template_source.find(text) != std::string_view::npos;
}

}  // namespace tandem
