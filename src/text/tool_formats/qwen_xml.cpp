// Qwen writes <tool_call> <function=NAME> <parameter=KEY> … </parameter> </function> </tool_call>.
// The reader turns the arguments into JSON.

#include <utility>

#include "json/writer.h"
#include "text/grammar/json/schema.h"
#include "text/jinja/json_input.h"
#include "text/tool_formats/call_grammar.h"
#include "text/tool_formats/call_reader.h"
#include "text/tool_formats/call_tags.h"
#include "text/tool_formats/qwen_xml.h"
#include "text/tool_formats/tool_format.h"

namespace tandem {
namespace {

namespace types = grammar::types;

grammar::Types types_of_parameter(const jinja::Value& parameters, std::string_view name) {
  using Scope = grammar::KeywordReader::Scope;
  // A schema that is too large to read whole still says what is a string.
  for (const Scope scope : {Scope::all, Scope::outline}) {
    try {
      grammar::Budget budget;
      return grammar::Schema(parameters, budget, false, {{}, scope}).parameter_types(name);
    } catch (const grammar::TooLarge&) {
      continue;
    }
  }
  return types::kAny;
}

std::string quoted_json(std::string_view text) { return JsonWriter().string(text).take(); }

std::string typed_json(std::string_view text, grammar::Types wanted) {
  // Templates show the model Python's words.
  const std::string_view json = text == "True"    ? "true"
                                : text == "False" ? "false"
                                : text == "None"  ? "null"
                                                  : text;
  const std::optional<jinja::Value> value = jinja::JsonReader("An argument").read_generated(json);
  const grammar::Types own = value ? types::of(*value) : types::kString;
  if (own != types::kString && ((own & wanted) != 0 || (wanted & types::kString) == 0)) {
    return std::string(json);
  }
  return quoted_json(text);
}

class XmlReader final : public CallReader {
 public:
  explicit XmlReader(const ToolSchemas& schemas) : schemas_(schemas) {}

  void read(char byte, Found& found) override {
    if (stage_ == Stage::value) {
      read_value(byte, found);
    } else if (stage_ == Stage::name || stage_ == Stage::key) {
      read_name(byte, found);
    } else {
      read_tag(byte, found);
    }
  }

 private:
  enum class Stage : uint8_t { between_calls, name, between_values, key, value };

  void read_tag(char byte, Found& found) {
    const bool in_call = stage_ == Stage::between_values;
    const auto tag = in_call ? next_.read(byte, {xml::kParameter, xml::kFunctionEnd, kToolCallEnd})
                             : next_.read(byte, {xml::kFunction, kToolCallEnd});
    if (tag == "") return;
    if (tag == xml::kFunction || tag == xml::kParameter) {
      stage_ = in_call ? Stage::key : Stage::name;
      return;
    }
    if (in_call) found.arguments += '}';
    found.completes = in_call;
    stage_ = Stage::between_calls;
    if (tag != xml::kFunctionEnd) found.rest = next_.seen();
  }

  void read_name(char byte, Found& found) {
    if (byte != '>') {
      text_ += byte;
    } else if (stage_ == Stage::name) {
      const auto known = schemas_.find(text_);
      schema_ = known != schemas_.end() ? known->second : jinja::Value(true);
      found.name = std::exchange(text_, {});
      found.arguments += '{';
      has_values_ = false;
      stage_ = Stage::between_values;
    } else {
      types_ = types_of_parameter(schema_, text_);
      found.arguments += fmt::format("{}{}: {}", std::exchange(has_values_, true) ? ", " : "",
                                     quoted_json(std::exchange(text_, {})), streams() ? "\"" : "");
      starts_value_ = true;
      stage_ = Stage::value;
    }
  }

  [[nodiscard]] bool streams() const { return types_ == types::kString; }

  // A JSON string cannot hold a line break, so a tag on a line of its own always counts.
  [[nodiscard]] bool is_within_json_string() const {
    const bool is_json =
        (types_ & (types::kArray | types::kObject)) != 0 && text_.find_first_of("[{") == 0;
    bool within = false;
    for (size_t at = text_.rfind('\n') + 1; is_json && at < text_.size(); ++at) {
      within = within != (text_[at] == '"');
      if (text_[at] == '\\') ++at;
    }
    return within;
  }

  // The line breaks around a value belong to its tags.
  void read_value(char byte, Found& found) {
    if (std::exchange(starts_value_, false) && byte == '\n') return;
    text_ += byte;
    const bool ends = text_.ends_with(xml::kParameterEnd) && !is_within_json_string();
    if (ends) text_.resize(text_.size() - xml::kParameterEnd.size());
    if (ends && text_.ends_with('\n')) text_.pop_back();
    if (ends) stage_ = Stage::between_values;
    if (!streams()) {
      if (ends) found.arguments += typed_json(std::exchange(text_, {}), types_);
      return;
    }
    found.arguments += take_string_part(text_, ends, {xml::kValueEnd, xml::kParameterEnd});
  }

  const ToolSchemas& schemas_;
  Stage stage_ = Stage::between_calls;
  Expectation next_;
  std::string text_;
  jinja::Value schema_;
  grammar::Types types_ = types::kAny;
  bool has_values_ = false;
  bool starts_value_ = false;
};

void add_xml_calls(CallGrammar& calls, grammar::Node from) {
  calls.end_tagged(calls.function(from, "\n<function=", ">\n"), from);
}

std::unique_ptr<CallReader> make_xml_reader(const ToolSchemas& schemas) {
  return std::make_unique<XmlReader>(schemas);
}

}  // namespace

constinit const ToolFormat kQwenXmlFormat{
    .name = "qwen_xml",
    .recognizes =
        [](std::string_view source) {
          return mentions(source, kToolCall) && mentions(source, xml::kParameter);
        },
    .starts = {&kToolCall, 1},
    .markers = kToolCallTags,
    .form = grammar::JsonRules::Form::xml_arguments,
    .add_calls = add_xml_calls,
    .make_reader = make_xml_reader,
};

}  // namespace tandem
