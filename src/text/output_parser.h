#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/message_delta.h"
#include "text/tool_formats/tool_format.h"

namespace tandem {

// The rules say what to look for in a model's output.
struct ParseRules {
  std::string reasoning_start;  // Both are empty if there can be no reasoning.
  std::string reasoning_end;
  bool reasoning_begun = false;       // The prompt has opened the reasoning.
  const ToolFormat* tools = nullptr;  // This is null if there can be no calls.
  ToolSchemas schemas;                // In XML, only a schema tells a number from a text.
  // If this is false, the answer has a format of its own, and may hold what looks like a call.
  bool calls_follow_text = true;
  bool drops_first_break = false;  // A line break at the very start is no part of the answer.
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

  // If `text` is whole characters, so is what `out` gains.
  void push(std::string_view text, MessageDelta& out);
  void finish(MessageDelta& out);

  [[nodiscard]] bool reasons() const { return stage_ == Stage::reasoning; }
  // Tells whether the next token belongs to a message's header, which no client sees.
  [[nodiscard]] bool is_header(bool special_token) const {
    return headers_ != nullptr &&
           (special_token || stage_ == Stage::header || held_.starts_with(headers_->end));
  }
  // Tells whether there has been a call, and the last one is complete.
  [[nodiscard]] bool has_called() const { return calls_ > 0 && !within_call_; }

 private:
  enum class Stage : uint8_t { opening, header, reasoning, text, call };

  void read(char byte, MessageDelta& out);
  void read_opening(char byte, MessageDelta& out);
  void read_header(char byte, MessageDelta& out);
  void begin_addressed_call(std::string_view recipient, MessageDelta& out);
  void read_reasoning(char byte, MessageDelta& out);
  void end_reasoning();
  void read_text(char byte, MessageDelta& out);
  void read_call(char byte, MessageDelta& out);
  // Returns the marker that this byte completes, if any. Text that cannot be in one goes to `text`.
  std::string_view scan(char byte, std::span<const std::string> markers, std::string& text);
  void release(char byte, std::string& text);
  void begin(Stage stage);

  const ParseRules* rules_;
  const MessageHeaders* headers_;  // This is null unless the output is a series of messages.
  Stage stage_;
  std::string blank_;  // This white space is dropped if a marker follows.
  std::string held_;   // This text may be the start of a marker.
  bool drops_blank_;   // Since the last marker, there has been nothing else.
  bool has_text_ = false;
  int breaks_to_drop_;  // These line breaks separate the reasoning from the answer.
  std::vector<std::string> reasoning_ends_;
  std::vector<std::string> starts_;  // A call begins with one of these.

  std::unique_ptr<CallReader> reader_;
  std::optional<std::string> unclaimed_;  // This holds the reader's input until it has a name.
  bool within_call_ = false;
  int calls_ = 0;
};

}  // namespace tandem
