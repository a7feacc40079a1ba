#pragma once

#include <map>
#include <memory>
#include <optional>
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

// A call that the model made earlier in the conversation.
struct PastCall {
  std::string_view name;
  jinja::Value arguments;  // This is a dict.
  std::string_view id;
};

// Some models write a series of messages, whose headers say what each one is.
struct MessageHeaders {
  std::string_view reasoning;
  std::string_view answer;
  std::string_view remark;                     // This heads text that a call may follow.
  std::string_view end;                        // This closes a message, but not the turn.
  std::string_view next;                       // This is `end`, and all up to the next header.
  std::span<const std::string_view> openings;  // A header starts with one of these.
  // If this is set, only the header names the function, with this prefix.
  std::optional<std::string_view> function_prefix;
};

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
  std::string_view effort_variable = "reasoning_effort";
  // The model starts its answer with a line break, which belongs to the turn's header.
  bool opens_with_line_break = false;
  // The template reads the tools as JSON text in the system message's field "tools".
  bool tools_in_system_message = false;
  // A call is a message of its own, with the function in "metadata" and the arguments as its
  // content. Its result has the role "observation".
  bool calls_in_metadata = false;
  // The template shows ids, and the model knows only those of the form "functions.NAME:N".
  bool numbers_calls = false;
  // The model may go from its reasoning to its calls without the marker that ends reasoning.
  bool calls_end_reasoning = false;
  // If this is set, the template's switch for reasoning is this variable: "enabled" or "disabled".
  std::string_view thinking_mode_variable = {};
};

// A ToolFormat says how a family of models writes tool calls. Each format is one file in this
// folder, and one row of tool_formats().
struct ToolFormat {
  std::string_view name;  // A constraint that is sent to a gRPC worker names the format by this.
  // Tells whether a chat template writes calls in this format.
  bool (*recognizes)(std::string_view template_source);
  // Calls begin with one of these texts. If there is none, they begin with the function's name.
  std::span<const std::string_view> starts = {};
  // These texts may be, or contain, special tokens.
  std::span<const std::string_view> markers = {};
  // This is set if a call can only be the whole answer, and so may look like an answer in JSON. It
  // returns the openings that can only be a call of `function`.
  std::vector<std::string> (*whole_answer_starts)(std::string_view function) = nullptr;
  const MessageHeaders* headers = nullptr;

  grammar::JsonRules::Layout layout = grammar::JsonRules::Layout::fixed;
  const grammar::ArgumentSyntax* syntax = nullptr;  // Without it, the arguments are JSON.
  // If this is set, it adds the rule for arguments that no schema constrains, which then have more
  // spellings than those of `syntax`.
  grammar::Node (*add_free_arguments)(grammar::Builder& builder) = nullptr;
  // Adds the grammar of the calls. `from` is just after the first call's start, or before it where
  // the call is a whole answer or a message of its own.
  void (*add_calls)(CallGrammar& calls, grammar::Node from);
  // `schemas` must outlive the reader.
  std::unique_ptr<CallReader> (*make_reader)(const ToolSchemas& schemas);
  // This is set if some templates list the tools but drop a message's "tool_calls". It returns the
  // calls as the model wrote them.
  std::string (*write_calls)(std::span<const PastCall> calls) = nullptr;
  // This is set if some templates show calls but do not list the tools. It returns a paragraph for
  // the system message. Each function has a "name", a "description" and "parameters".
  MarkedText (*describe_tools)(std::span<const jinja::Value> functions) = nullptr;
  // If this is set, it adds to a template's variables, or changes them, given the one named
  // "tools".
  void (*declare_tools)(jinja::Dict& variables) = nullptr;

  FormatQuirks quirks = {};

  [[nodiscard]] bool is_whole_answer() const { return whole_answer_starts != nullptr; }
  [[nodiscard]] bool has_headers() const { return headers != nullptr; }
};

extern const ToolFormat kDeepSeekV3Format;
extern const ToolFormat kDeepSeekV31Format;
extern const ToolFormat kDeepSeekV32Format;
extern const ToolFormat kDeepSeekV4Format;
extern const ToolFormat kGemmaFormat;
extern const ToolFormat kGlm4Format;
extern const ToolFormat kGlmXmlFormat;
extern const ToolFormat kGlmXmlCompactFormat;
extern const ToolFormat kGraniteFormat;
extern const ToolFormat kHarmonyFormat;
extern const ToolFormat kHermesFormat;
extern const ToolFormat kKimiFormat;
extern const ToolFormat kLfm2Format;
extern const ToolFormat kLlama3Format;
extern const ToolFormat kMiniMaxFormat;
extern const ToolFormat kMiniMaxM3Format;
extern const ToolFormat kMistralFormat;
extern const ToolFormat kMistralNamedFormat;
extern const ToolFormat kMuseFormat;
extern const ToolFormat kNemotronFormat;
extern const ToolFormat kOlmo3Format;
extern const ToolFormat kPhi4Format;
extern const ToolFormat kQwenXmlFormat;

// Returns every format. A template has the first one that recognizes it.
std::span<const ToolFormat* const> tool_formats();

// Returns the headers among which `reasoning_start` is one, or null if it is a plain tag.
const MessageHeaders* headers_with(std::string_view reasoning_start);

inline bool mentions(std::string_view template_source, std::string_view text) {
  return template_source.find(text) != std::string_view::npos;
}

}  // namespace tandem
