#include "text/tool_formats/tagged_calls.h"

#include <utility>

#include "json/writer.h"
#include "text/grammar/json/schema.h"
#include "text/jinja/json_input.h"

namespace tandem {
namespace {

namespace types = grammar::types;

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

class TaggedReader final : public CallReader {
 public:
  TaggedReader(const TaggedSyntax& syntax, const ToolSchemas& schemas)
      : syntax_(syntax),
        tags_(syntax.arguments),
        schemas_(schemas),
        padded_end_(tags_.after_value()),
        stage_(syntax.name_start.empty() ? Stage::bare_name : Stage::between_calls) {}

  void read(char byte, Found& found) override {
    if (stage_ == Stage::value) {
      read_value(byte, found);
    } else if (stage_ == Stage::name || stage_ == Stage::key) {
      read_name(byte, found);
    } else if (stage_ == Stage::bare_name) {
      read_bare_name(byte, found);
    } else if (stage_ == Stage::before_value) {
      read_value_start(byte, found);
    } else if (stage_ == Stage::between_values) {
      read_tag_in_call(byte, found);
    } else {
      read_tag_in_block(byte, found);
    }
  }

 private:
  enum class Stage : uint8_t {
    between_calls,
    name,
    bare_name,
    between_values,
    key,
    before_value,
    value
  };

  void read_tag_in_block(char byte, Found& found) {
    const auto tag = next_.read(byte, {syntax_.name_start, syntax_.block_start, syntax_.block_end});
    if (tag == syntax_.name_start) stage_ = Stage::name;
    if (!tag || tag == syntax_.block_end) found.rest = next_.seen();
  }

  void read_tag_in_call(char byte, Found& found) {
    const auto tag = next_.read(byte, {tags_.key_start, tags_.end, syntax_.block_end});
    if (tag == "") return;
    if (tag == tags_.key_start) {
      stage_ = Stage::key;
      return;
    }
    close_call(found);
    if (!tag || tag == syntax_.block_end) found.rest = next_.seen();
  }

  // Only the tag after it shows that a word is a function's name, and not prose.
  void read_bare_name(char byte, Found& found) {
    if (!name_has_ended_ && is_in_name(byte)) {
      text_ += byte;
      return;
    }
    if (text_.empty() && is_blank(byte)) return;
    name_has_ended_ = true;
    const auto tag = next_.read(byte, {tags_.key_start, tags_.end});
    if (tag == "" && !text_.empty()) return;
    if (!tag || text_.empty()) {
      found.rest = "";
      return;
    }
    open_call(found);
    stage_ = Stage::key;
    if (tag == tags_.key_start) return;
    close_call(found);
    found.rest = "";
  }

  void read_name(char byte, Found& found) {
    const std::string_view end = stage_ == Stage::name ? syntax_.name_end : tags_.key_end;
    text_ += byte;
    if (!text_.ends_with(end)) return;
    text_.resize(text_.size() - end.size());
    if (stage_ == Stage::name) {
      open_call(found);
    } else if (tags_.value_start.empty() && !tags_.marks_types()) {
      open_value(found);
    } else {
      stage_ = Stage::before_value;
    }
  }

  void read_value_start(char byte, Found& found) {
    const auto tag = next_.read(byte, {tags_.value_start, tags_.string_start, tags_.json_start});
    if (!tag) {
      close_call(found);
      found.rest = next_.seen();
    } else if (!tag->empty()) {
      open_value(found, tag == tags_.string_start ? types::kString
                        : tag == tags_.json_start ? types::kAny & ~types::kString
                                                  : types::kAny);
    }
  }

  void open_call(Found& found) {
    const auto known = schemas_.find(text_);
    schema_ = known != schemas_.end() ? known->second : jinja::Value(true);
    found.name = std::exchange(text_, {});
    found.arguments += '{';
    has_values_ = false;
    stage_ = Stage::between_values;
  }

  void close_call(Found& found) {
    found.arguments += '}';
    found.completes = true;
    stage_ = Stage::between_calls;
  }

  // Where the schema contradicts the types that the model has `marked`, the schema wins.
  void open_value(Found& found, grammar::Types marked = types::kAny) {
    types_ = types_of_parameter(schema_, text_);
    if ((types_ & marked) != 0) types_ &= marked;
    found.arguments += fmt::format("{}{}: {}", std::exchange(has_values_, true) ? ", " : "",
                                   quoted_json(std::exchange(text_, {})), streams() ? "\"" : "");
    starts_value_ = true;
    stage_ = Stage::value;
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

  // A syntax's padding is a line break, which belongs to the tags.
  void read_value(char byte, Found& found) {
    const bool is_padded = !tags_.padding.empty();
    if (std::exchange(starts_value_, false) && is_padded && byte == '\n') return;
    text_ += byte;
    const bool ends = text_.ends_with(tags_.value_end) && !is_within_json_string();
    if (ends) text_.resize(text_.size() - tags_.value_end.size());
    if (ends && is_padded && text_.ends_with('\n')) text_.pop_back();
    if (ends) stage_ = Stage::between_values;
    if (!streams()) {
      if (ends) found.arguments += typed_json(std::exchange(text_, {}), types_);
      return;
    }
    found.arguments += take_string_part(text_, ends, {padded_end_, tags_.value_end});
  }

  const TaggedSyntax& syntax_;
  const grammar::ArgumentSyntax& tags_;
  const ToolSchemas& schemas_;
  std::string padded_end_;
  Stage stage_;
  Expectation next_;
  std::string text_;
  jinja::Value schema_;
  grammar::Types types_ = types::kAny;
  bool has_values_ = false;
  bool starts_value_ = false;
  bool name_has_ended_ = false;
};

}  // namespace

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

std::unique_ptr<CallReader> make_tagged_reader(const TaggedSyntax& syntax,
                                               const ToolSchemas& schemas) {
  return std::make_unique<TaggedReader>(syntax, schemas);
}

}  // namespace tandem
