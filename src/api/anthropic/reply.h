#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/chat/chat_stream.h"

namespace tandem::api::anthropic {

// Makes a message of a chat completion's stream.
class MessageWriter {
 public:
  void set_limit(int64_t max_tokens) { max_tokens_ = max_tokens; }

  // Each returns the events to send, if the client wants a stream. An error is a RelayedError.
  std::string read(std::string_view chat_bytes);
  std::string finish();

  [[nodiscard]] std::string message() const;  // Once it is finished.
  [[nodiscard]] const Outcome& outcome() const { return chat_.progress().usage; }

 private:
  enum class Kind : uint8_t { thinking, text, tool_use };
  struct Block {
    Kind kind;
    std::string text;
    std::string id;  // Of a call, as is the name.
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
  int64_t max_tokens_ = 0;
  ChatStream chat_;
  std::vector<Block> blocks_;
  std::string events_;
  bool started_ = false;
};

inline constexpr std::string_view kPing = "event: ping\ndata: {\"type\":\"ping\"}\n\n";

// Anthropic's error body, from OpenAI's.
std::string error_body(int status, std::string_view openai_body);
// What ends a stream with that body.
std::string stream_failure(std::string_view body);

}  // namespace tandem::api::anthropic
