#include "api/openai/answer_format.h"

namespace tandem::api::openai {
namespace {

using jinja::Value;
using Answer = grammar::OutputSpec::Answer;

// Some clients send a schema's text.
Value schema_in(const Field& field, jinja::JsonReader& reader) {
  const std::optional<Value> value =
      field.is_string() ? reader.read(*field.string()) : field.value();
  if (!value || !value->is(Value::Type::dict)) field.expect("a JSON Schema");
  return *value;
}

AnswerFormat format_of(const Field& field, Answer kind, Value rule) {
  AnswerFormat format;
  format.kind = kind;
  format.rule = std::move(rule);
  format.field = field.path();
  return format;
}

class FormatReader {
 public:
  FormatReader(AnswerFormat own, jinja::JsonReader& reader)
      : format(std::move(own)), reader_(reader) {}

  void read_standard(const Field& field) {
    if (!field.is_set()) return;
    Fields fields(field);
    const auto type = fields["type"].required().one_of({"text", "json_object", "json_schema"});
    if (type == "json_schema") {
      Fields inner(fields["json_schema"].required());
      set(field, read_schema_format(field, inner, reader_));
      inner.report_unread();
    } else if (type == "json_object") {
      const Field schema = fields["schema"];  // llama.cpp takes one here.
      set(field, schema.is_set() ? format_of(field, Answer::json_schema, schema_in(schema, reader_))
                                 : any_object_format(field));
    }
    fields.report_unread();
  }

  void read(const Field& field, Answer kind) {
    if (!field.is_set()) return;
    if (kind == Answer::regex) static_cast<void>(field.string());
    // llama.cpp's clients send an empty grammar for none.
    if (kind == Answer::rules && field.string() == "") return;
    if (kind == Answer::choice) {
      for (const Field& choice : field.items()) static_cast<void>(choice.required().string());
    }
    set(field, format_of(field, kind,
                         kind == Answer::json_schema ? schema_in(field, reader_) : field.value()));
  }

  void read_structured(Fields fields) {
    read(fields["json"], Answer::json_schema);
    read(fields["regex"], Answer::regex);
    read(fields["choice"], Answer::choice);
    read(fields["grammar"], Answer::rules);
    const Field object = fields["json_object"];
    if (object.boolean().value_or(false)) set(object, any_object_format(object));
    for (const Fields::Member& other : fields.unread()) {
      if (other.field.value().truthy()) other.field.refuse("Use json, regex, choice or grammar.");
    }
  }

  AnswerFormat format;

 private:
  void set(const Field& field, AnswerFormat asked) {
    if (!format.field.empty())
      field.reject(fmt::format("cannot go with '{}'. Send one.", format.field));
    format = std::move(asked);
  }

  jinja::JsonReader& reader_;
};

}  // namespace

AnswerFormat read_schema_format(const Field& field, Fields& members, jinja::JsonReader& reader) {
  AnswerFormat format =
      format_of(field, Answer::json_schema, schema_in(members["schema"].required(), reader));
  format.strict = members["strict"].boolean();
  if (const auto name = members["name"].string()) format.name = *name;
  if (members["description"].string()) format.description = members["description"];
  return format;
}

AnswerFormat any_object_format(const Field& field) {
  AnswerFormat format = format_of(field, Answer::json_schema,
                                  jinja::parse_variables(R"({"type": "object"})", "Any object"));
  format.is_any_object = true;
  return format;
}

AnswerFormat read_answer_format(Fields& body, jinja::JsonReader& reader, AnswerFormat own) {
  FormatReader formats(std::move(own), reader);
  formats.read_standard(body["response_format"]);
  formats.read_structured(Fields(body["structured_outputs"]));
  for (const char* name : {"guided_json", "json_schema"})
    formats.read(body[name], Answer::json_schema);
  for (const char* name : {"guided_regex", "regex"}) formats.read(body[name], Answer::regex);
  formats.read(body["guided_choice"], Answer::choice);
  for (const char* name : {"grammar", "guided_grammar", "ebnf"})
    formats.read(body[name], Answer::rules);
  return std::move(formats.format);
}

}  // namespace tandem::api::openai
