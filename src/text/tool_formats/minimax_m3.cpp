// MiniMax M3 writes <tool_call> <invoke name="NAME"><KEY>…</KEY></invoke> </tool_call>, with the
// token ]<]minimax[>[ before every tag. Arrays and objects are elements too, at any depth.

#include <utility>

#include "json/writer.h"
#include "text/tool_formats/call_grammar.h"
#include "text/tool_formats/element_values.h"
#include "text/tool_formats/tagged_calls.h"

namespace tandem {
namespace {

constexpr std::string_view kM3Mark = "]<]minimax[>[";
constexpr TaggedSyntax kM3Tags{.block_start = "]<]minimax[>[<tool_call>",
                               .block_end = "]<]minimax[>[</tool_call>",
                               .name_start = R"(]<]minimax[>[<invoke name=")",
                               .name_end = R"(">)",
                               .arguments = {.key_start = "]<]minimax[>[<",
                                             .key_end = ">",
                                             .value_end = "]<]minimax[>[</",
                                             .end = "]<]minimax[>[</invoke>",
                                             .key_pattern = R"([^<>"\n/][^<>"\n]*)",
                                             .nests = true}};
constexpr std::string_view kM3Markers[]{kM3Tags.block_start, kM3Tags.block_end, kM3Mark};

// An argument that can only be a string is streamed. Any other is read whole, since its type may
// depend on all that it holds. A closing tag ends the innermost element, whatever it names.
class ElementReader final : public CallReader {
 public:
  explicit ElementReader(const ToolSchemas& schemas) : schemas_(schemas) {}

  void read(char byte, Found& found) override {
    if (stage_ == Stage::text) {
      read_text(byte, found);
    } else if (stage_ == Stage::name || stage_ == Stage::tag) {
      read_tag(byte, found);
    } else if (stage_ == Stage::between_arguments) {
      const auto start = next_.read(byte, {kM3Tags.arguments.key_start});
      if (start == kM3Tags.arguments.key_start) stage_ = Stage::tag;
      if (start) return;
      close_call(found);
      found.rest = next_.seen();
    } else {
      const auto tag =
          next_.read(byte, {kM3Tags.name_start, kM3Tags.block_start, kM3Tags.block_end});
      if (tag == kM3Tags.name_start) stage_ = Stage::name;
      if (!tag || tag == kM3Tags.block_end) found.rest = next_.seen();
    }
  }

 private:
  enum class Stage : uint8_t { between_calls, name, between_arguments, tag, text };
  // Elements are read and freed recursively, so deeper tags stay text.
  static constexpr size_t kMostDepth = 48;

  void read_text(char byte, Found& found) {
    const std::string_view tag_start = kM3Tags.arguments.key_start;
    std::string& text = open_.back().text;
    text += byte;
    if (text.ends_with(tag_start)) {
      text.resize(text.size() - tag_start.size());
      stage_ = Stage::tag;
    } else if (streams_) {
      found.arguments += take_string_part(text, false, {tag_start});
    }
  }

  void read_tag(char byte, Found& found) {
    const std::string_view end = stage_ == Stage::name ? kM3Tags.name_end : ">";
    tag_ += byte;
    if (!tag_.ends_with(end)) return;
    std::string tag = std::exchange(tag_, {});
    tag.resize(tag.size() - end.size());
    if (stage_ == Stage::name) {
      open_call(std::move(tag), found);
      return;
    }
    stage_ = Stage::text;
    const bool closes = tag.starts_with('/');
    if (closes ? tags_in_text_ > 0 : streams_ || open_.size() == kMostDepth) {
      tags_in_text_ += closes ? -1 : 1;
      open_.back().text += fmt::format("<{}>", tag);
    } else if (!closes) {
      open_element(std::move(tag), found);
    } else if (!open_.empty()) {
      close_element(found);
    } else {
      close_call(found);
      if (tag == "/tool_call") found.rest = "";
    }
  }

  void open_call(std::string name, Found& found) {
    const auto known = schemas_.find(name);
    schema_ = known != schemas_.end() ? known->second : jinja::Value(true);
    found.name = std::move(name);
    found.arguments += '{';
    has_arguments_ = false;
    stage_ = Stage::between_arguments;
  }

  void close_call(Found& found) {
    found.arguments += '}';
    found.completes = true;
    stage_ = Stage::between_calls;
  }

  void open_element(std::string name, Found& found) {
    if (open_.empty()) {
      streams_ = types_of_parameter(schema_, name) == grammar::types::kString;
      found.arguments += fmt::format("{}{}: {}", std::exchange(has_arguments_, true) ? ", " : "",
                                     JsonWriter().string(name).take(), streams_ ? "\"" : "");
    }
    open_.push_back({std::move(name), "", {}});
  }

  void close_element(Found& found) {
    Element element = std::move(open_.back());
    open_.pop_back();
    if (!open_.empty()) {
      open_.back().children.push_back(std::move(element));
      return;
    }
    found.arguments += std::exchange(streams_, false) ? take_string_part(element.text, true, {})
                                                      : element_as_json(element, schema_);
    stage_ = Stage::between_arguments;
  }

  const ToolSchemas& schemas_;
  jinja::Value schema_;
  Stage stage_ = Stage::between_calls;
  Expectation next_;
  std::string tag_;
  std::vector<Element> open_;  // The argument comes first.
  int tags_in_text_ = 0;       // These tags were kept as text, and have not been closed.
  bool streams_ = false;
  bool has_arguments_ = false;
};

void add_m3_calls(CallGrammar& calls, grammar::Node from) {
  grammar::Builder& builder = calls.builder();
  const grammar::Node line = builder.literal(from, "\n");
  const grammar::Node call = calls.function(line, kM3Tags.name_start, "\">");
  calls.repeat(call, "\n", line);
  builder.end(builder.literal(builder.literal(call, "\n"), kM3Tags.block_end));
}

std::unique_ptr<CallReader> make_m3_reader(const ToolSchemas& schemas) {
  return std::make_unique<ElementReader>(schemas);
}

}  // namespace

constinit const ToolFormat kMiniMaxM3Format{
    .name = "minimax_m3",
    .recognizes = [](std::string_view source) { return mentions(source, kM3Mark); },
    .starts = {&kM3Tags.block_start, 1},
    .markers = kM3Markers,
    .syntax = &kM3Tags.arguments,
    .add_calls = add_m3_calls,
    .make_reader = make_m3_reader,
    .quirks = {.thinking_mode_variable = "thinking_mode"},
};

}  // namespace tandem
