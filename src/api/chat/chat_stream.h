#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/chat/message_delta.h"
#include "api/field.h"
#include "api/generation/call.h"
#include "json/writer.h"

// Responses and Messages are translated to a streamed chat completion and back. So they work, and
// survive a failure, wherever that does: on this worker, or on any kind behind a gateway.
namespace tandem::api {

// An error that is read from a body in OpenAI's form, or else has that text as its message.
class RelayedError : public Error {
 public:
  RelayedError(int http_status, std::string_view error_body, int retry = 0);

  // For the error event of a stream, whose status only its body can tell.
  static RelayedError in_stream(std::string_view error_body);

  int status;
  std::string code;
  std::string field;
  int retry_seconds;
};

// What a stream has told so far, but for its text.
struct ChatProgress {
  std::string model;
  std::map<int, std::string> call_ids;
  Outcome usage;  // With the finish reason.
  std::string stop_string;

  // Whether the answer was cut by the end of the context, and not by its own limit.
  [[nodiscard]] bool has_filled_context(int64_t max_tokens) const {
    return usage.finish_reason == "length" && usage.output_tokens > 0 &&
           usage.output_tokens < max_tokens;
  }
};

class ChatStream {
 public:
  // The text of each event that these bytes complete. An error in the stream is a RelayedError.
  std::vector<MessageDelta> read(std::string_view bytes);
  // At the stream's end. Throws unless the answer is complete.
  void check_finished() const;

  [[nodiscard]] const ChatProgress& progress() const { return progress_; }

 private:
  MessageDelta read_chunk(std::string_view json);

  std::string unread_;
  ChatProgress progress_;
};

// A server-sent event whose JSON has its type too. `members` is an object with the rest.
std::string typed_event(std::string_view type, std::string_view members);

// Lower-case hexadecimal digits that nobody can guess.
std::string random_id(size_t digits);

}  // namespace tandem::api
