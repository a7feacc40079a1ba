#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::api {

// A stretch of one call of a tool. Its first has the name.
struct CallPiece {
  int index = 0;
  std::optional<std::string> name;
  std::string arguments;  // Joined, they are JSON.

  bool operator==(const CallPiece&) const = default;
};

// A stretch of what a model wrote, sorted by kind. The kinds come in this order.
struct ReplyText {
  std::string reasoning;
  std::string text;
  std::vector<CallPiece> calls;

  void append(const ReplyText& more) {
    reasoning += more.reasoning;
    text += more.text;
    for (const CallPiece& piece : more.calls) append(piece);
  }
  void append(const CallPiece& piece) {
    if (calls.empty() || calls.back().index != piece.index) {
      calls.push_back(piece);
    } else {
      calls.back().arguments += piece.arguments;
    }
  }

  bool operator==(const ReplyText&) const = default;
};

}  // namespace tandem::api
