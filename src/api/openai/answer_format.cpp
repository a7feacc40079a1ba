#include "api/openai/answer_format.h"

namespace tandem::api::openai {
namespace {

using jinja::Value;
using Answer = grammar::OutputSpec::Answer;

Value any_object() { return jinja::parse_variables(R"({"type": "object"})", "Any object"); }

class FormatReader {
 public:
  explicit FormatReader(jinja::JsonReader& reader) : reader_(reader) {}

  void read_standard(const Field& field) {
    if (!field.is_set()) return;
    Fields fields(field);
    const auto type = fields["type"].required().one_of({"text", "json_object", "json_schema"});
    if (type == "json_schema") {
      Fields inner(fields["json_schema"].required());
      set(field, Answer::json_schema, schema_in(inner["schema"].required()));
      format.is_strict = inner["strict"].boolean().value_or(true);
      inner.report_unread({"name"});
    } else if (type == "json_object") {
      const Field schema = fields["schema"];  // As llama.cpp has it.
      set(field, Answer::json_schema, schema.is_set() ? schema_in(schema) : any_object());
    }
    fields.report_unread();
  }

  void read(const Field& field, Answer kind) {
    if (!field.is_set()) return;
    if (kind == Answer::regex) static_cast<void>(field.string());
    if (kind == Answer::choice) {
      for (const Field& choice : field.items()) static_cast<void>(choice.required().string());
    }
    set(field, kind, kind == Answer::json_schema ? schema_in(field) : field.value());
  }

  void read_structured(Fields fields) {
    read(fields["json"], Answer::json_schema);
    read(fields["regex"], Answer::regex);
    read(fields["choice"], Answer::choice);
    const Field object = fields["json_object"];
    if (object.boolean().value_or(false)) set(object, Answer::json_schema, any_object());
    for (const Fields::Member& other : fields.unread()) {
      if (other.field.value().truthy()) other.field.refuse("Use json, regex or choice.");
    }
  }

  AnswerFormat format;

 private:
  // Some clients send a schema's text.
  Value schema_in(const Field& field) {
    const std::optional<Value> value =
        field.is_string() ? reader_.read(*field.string()) : field.value();
    if (!value || !value->is(Value::Type::dict)) field.expect("a JSON Schema");
    return *value;
  }

  void set(const Field& field, Answer kind, Value rule) {
    if (!format.field.empty())
      field.reject(fmt::format("cannot go with '{}'. Send one.", format.field));
    format = {kind, std::move(rule), field.path()};
  }

  jinja::JsonReader& reader_;
};

}  // namespace

AnswerFormat read_answer_format(Fields& body, jinja::JsonReader& reader) {
  FormatReader formats(reader);
  formats.read_standard(body["response_format"]);
  formats.read_structured(Fields(body["structured_outputs"]));
  for (const char* name : {"guided_json", "json_schema"})
    formats.read(body[name], Answer::json_schema);
  for (const char* name : {"guided_regex", "regex"}) formats.read(body[name], Answer::regex);
  formats.read(body["guided_choice"], Answer::choice);
  return std::move(formats.format);
}

}  // namespace tandem::api::openai
