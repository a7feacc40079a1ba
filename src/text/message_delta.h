#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem {

// A ToolCallDelta is a piece of one tool call. The first piece has the name.
struct ToolCallDelta {
  int index = 0;
  std::optional<std::string> name;
  std::string arguments;  // The pieces join into JSON.

  std::string id{};  // A ChatService sets it along with the name.

  bool operator==(const ToolCallDelta&) const = default;
};

// A MessageDelta is a piece of what a model wrote, sorted by kind. The kinds come in this order.
struct MessageDelta {
  std::string reasoning;
  std::string text;
  std::vector<ToolCallDelta> calls;

  void append(const MessageDelta& more) {
    reasoning += more.reasoning;
    text += more.text;
    for (const ToolCallDelta& piece : more.calls) append(piece);
  }
  void append(const ToolCallDelta& piece) {
    if (calls.empty() || calls.back().index != piece.index) {
      calls.push_back(piece);
    } else {
      calls.back().arguments += piece.arguments;
    }
  }

  bool operator==(const MessageDelta&) const = default;
};

}  // namespace tandem
