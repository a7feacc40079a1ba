#pragma once

#include <set>
#include <string_view>

#include "api/chat/chat_service.h"

namespace tandem::gateway {

// Reads the chunks of a worker's streamed chat completion.
class ChatChunkReader {
 public:
  // Returns the text of one chunk, and notes the rest in `progress`. An error event, or a malformed
  // chunk, is an http::StatusError.
  MessageDelta read(std::string_view json, api::ChatProgress& progress);

 private:
  MessageDelta read_members(std::string_view json, api::ChatProgress& progress);

  std::set<int> begun_calls_;
};

}  // namespace tandem::gateway
