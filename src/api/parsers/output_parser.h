#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "api/chat/message_delta.h"
#include "text/jinja/value.h"
#include "text/markup.h"

namespace tandem::api {

class CallReader;

// What to look for in a model's output.
struct ParseRules {
  std::string reasoning_start;  // Both are empty if there can be no reasoning.
  std::string reasoning_end;
  bool reasoning_begun = false;  // By the prompt.
  std::optional<ToolFormat> tools;
  // By function. In XML, only they tell a number from a text.
  std::map<std::string, jinja::Value, std::less<>> schemas;
  // Else the answer is in a format, and may hold what looks like a call.
  bool calls_follow_text = true;
};

// Sorts a stream of text into reasoning, an answer and calls, and drops the white space between
// them. It reads a byte at a time, so the result cannot depend on how the text is split. What
// starts like a call and turns out to be none stays text.
class OutputParser {
 public:
  // `rules` must outlive this.
  explicit OutputParser(const ParseRules& rules);
  OutputParser(OutputParser&& other) noexcept;
  ~OutputParser();

  // Whole characters in, whole characters out.
  void push(std::string_view text, MessageDelta& out);
  void finish(MessageDelta& out);

  [[nodiscard]] bool reasons() const { return stage_ == Stage::reasoning; }
  // Whether the next token belongs to one of Harmony's headers, which no client sees.
  [[nodiscard]] bool is_header(bool special_token) const {
    return has_headers_ &&
           (special_token || stage_ == Stage::header || held_.starts_with(harmony::kEnd));
  }
  // There has been a call, and the last is complete.
  [[nodiscard]] bool has_called() const { return calls_ > 0 && !within_call_; }

 private:
  enum class Stage : uint8_t { opening, header, reasoning, text, call };

  void read(char byte, MessageDelta& out);
  void read_opening(char byte, MessageDelta& out);
  void read_header(char byte, MessageDelta& out);
  void read_text(char byte, MessageDelta& out);
  void read_call(char byte, MessageDelta& out);
  // The marker that is complete now, if any. Text that can be no part of one goes to `text`.
  std::string_view scan(char byte, std::span<const std::string> markers, std::string& text);
  void release(char byte, std::string& text);
  void begin(Stage stage);

  const ParseRules* rules_;
  bool has_headers_;  // Harmony: the output is messages, and each one's header says what it is.
  Stage stage_;
  std::string blank_;  // White space that is dropped if a marker follows.
  std::string held_;   // It may be the start of a marker.
  bool drops_blank_;   // Since the last marker, there has been nothing else.
  bool has_text_ = false;
  int breaks_to_drop_ = 0;           // Those that part the reasoning from the answer.
  std::vector<std::string> starts_;  // Of calls.

  std::unique_ptr<CallReader> reader_;
  std::optional<std::string> unclaimed_;  // What the reader has got, until it finds a name.
  bool within_call_ = false;
  int calls_ = 0;
};

}  // namespace tandem::api
