#include "train/data/prompt_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "text/jinja/json_input.h"

namespace tandem::train {
namespace {

constexpr std::string_view kWhiteSpace = " \t\r\n";
constexpr size_t kNotFound = std::string_view::npos;

// A position in the file that tracks its line number.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool at_end() const { return rest_.empty(); }
  [[nodiscard]] bool at(char letter) const { return rest_.starts_with(letter); }
  [[nodiscard]] int64_t line() const { return line_; }

  std::string_view take(size_t bytes) {
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(taken.size());
    line_ += std::ranges::count(taken, '\n');
    return taken;
  }

  std::string_view take_line() { return take(rest_.find('\n')); }

  // Skips white space and comments.
  void skip_gap() {
    for (take(rest_.find_first_not_of(kWhiteSpace)); at('#');
         take(rest_.find_first_not_of(kWhiteSpace))) {
      take_line();
    }
  }

  // Takes one JSON value, found by its brackets and quotes alone. A string that reaches the end of
  // a line ends the value, so that the error is reported on that line.
  std::string_view take_value() {
    int depth = 0;
    bool in_string = false;
    for (size_t index = 0; index < rest_.size(); ++index) {
      const char letter = rest_[index];
      if (letter == '\n' && (in_string || depth == 0)) return take(index);
      if (in_string && letter == '\\') {
        ++index;
      } else if (letter == '"') {
        in_string = !in_string;
        if (!in_string && depth == 0) return take(index + 1);
      } else if (!in_string && (letter == '{' || letter == '[')) {
        ++depth;
      } else if (!in_string && (letter == '}' || letter == ']') && --depth <= 0) {
        return take(index + 1);
      }
    }
    return take(rest_.size());
  }

 private:
  std::string_view rest_;
  int64_t line_ = 1;
};

std::optional<jinja::Value> parse_record(std::string_view text) {
  try {
    return jinja::JsonReader("it").read(text);
  } catch (const RequestError&) {
    return std::nullopt;  // Reading the prompt reports it, with its line.
  }
}

bool has_any_member(std::string_view text, std::initializer_list<std::string_view> keys) {
  const std::optional<jinja::Value> value = parse_record(text);
  return value && value->is(jinja::Value::Type::dict) &&
         std::ranges::any_of(keys, [&](auto key) { return value->dict().find(key) != nullptr; });
}

// Plain text may start with a bracket or a quote too, as "[INST]" does.
bool holds_json(Cursor cursor) {
  cursor.skip_gap();
  if (cursor.at('[')) {
    cursor.take(1);
    cursor.skip_gap();
    return cursor.at('{') || cursor.at('"') || cursor.at('[') || cursor.at(']');
  }
  if (!cursor.at('"')) return cursor.at('{');
  for (; !cursor.at_end(); cursor.skip_gap()) {
    if (!parse_record(cursor.take_line())) return false;
  }
  return true;
}

// Whether the cursor is at a list of prompts, and not at one conversation's list of turns.
bool is_at_prompt_list(Cursor cursor) {
  if (!cursor.at('[')) return false;
  cursor.take(1);
  cursor.skip_gap();
  return !has_any_member(cursor.take_value(), {"role", "from"});
}

PromptRecord take_record(Cursor& cursor) {
  const int64_t line = cursor.line();
  return {line, cursor.take_value(), true};
}

std::vector<PromptRecord> split_json(Cursor cursor, const std::string& name) {
  std::vector<PromptRecord> records;
  for (cursor.skip_gap(); !cursor.at_end(); cursor.skip_gap()) {
    if (!is_at_prompt_list(cursor)) {
      records.push_back(take_record(cursor));
      continue;
    }
    cursor.take(1);
    for (cursor.skip_gap(); !cursor.at(']'); cursor.skip_gap()) {
      if (cursor.at_end()) fail("{}: its list has no end. Check that the file is whole.", name);
      records.push_back(take_record(cursor));
      cursor.skip_gap();
      if (cursor.at(',')) cursor.take(1);
    }
    cursor.take(1);
  }
  return records;
}

// Whether a prompt in JSON, or a list of them, starts here.
bool is_at_json_prompt(Cursor cursor) {
  for (cursor.skip_gap(); cursor.at('['); cursor.skip_gap()) cursor.take(1);
  return cursor.at('{') &&
         has_any_member(cursor.take_value(),
                        {"messages", "conversations", "prompt", "input_ids", "role", "from"});
}

std::vector<PromptRecord> split_lines(Cursor cursor, const std::string& name) {
  std::vector<PromptRecord> records;
  for (; !cursor.at_end(); cursor.take(1)) {
    const Cursor start = cursor;
    const int64_t line = cursor.line();
    const std::string_view text = cursor.take_line();
    const size_t first = text.find_first_not_of(kWhiteSpace);
    if (first == kNotFound) continue;
    if (records.empty() && text[first] == '#') {
      log::info("{}, line {}, is a comment: {}", name, line, printable(text));
      continue;
    }
    // Otherwise a title or a Markdown fence would turn each line of JSON into a prompt.
    if (!records.empty() && (text[first] == '{' || text[first] == '[') &&
        is_at_json_prompt(start)) {
      fail("{}, line {}: it is JSON, but line {} is plain text. Start that with #, or remove it.",
           name, line, records.front().line);
    }
    records.push_back({line, text, false});
  }
  return records;
}

}  // namespace

std::vector<PromptRecord> split_prompt_file(std::string_view content, const std::string& name) {
  const Cursor start(content);
  return holds_json(start) ? split_json(start, name) : split_lines(start, name);
}

}  // namespace tandem::train
