#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/chat/chat_service.h"
#include "api/random_id.h"
#include "json/writer.h"

namespace tandem::api::anthropic {

// Writes a chat's answer as a message, and as the events of its stream.
class MessageWriter {
 public:
  explicit MessageWriter(int64_t max_tokens) : max_tokens_(max_tokens) {}

  // These two return the events to send, if the client wants a stream.
  std::string write(std::span<const MessageDelta> deltas, const ChatProgress& progress);
  std::string finish();

  [[nodiscard]] std::string message() const;  // Call this after the last output.
  [[nodiscard]] const serving::Outcome& outcome() const { return progress_.usage; }

 private:
  enum class Kind : uint8_t { thinking, text, tool_use };
  struct Block {
    Kind kind;
    std::string text;
    std::string id;  // Only a tool call has an id and a name.
    std::string name;
  };

  void open(Block block);
  void close();
  void extend(Kind kind, std::string_view text);
  void send_delta(std::string_view type, std::string_view key, std::string_view text);
  void write_message(bool is_whole, JsonWriter& json) const;
  void write_stop(JsonWriter& json) const;
  void write_usage(JsonWriter& json) const;
  static void write_block(const Block& block, JsonWriter& json);

  std::string id_ = "msg_" + random_id(24);
  int64_t max_tokens_;
  ChatProgress progress_;
  std::vector<Block> blocks_;
  std::string events_;
  bool started_ = false;
};

inline constexpr std::string_view kPing = "event: ping\ndata: {\"type\":\"ping\"}\n\n";

// Writes an error in Anthropic's form.
std::string error_body(const http::StatusError& error);
// Returns the event that ends a stream with an error.
std::string stream_failure(const http::StatusError& error);

}  // namespace tandem::api::anthropic
