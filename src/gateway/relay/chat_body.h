#pragma once

#include <map>
#include <string>

#include "api/chat/chat_request.h"

namespace tandem::gateway {

// A chat as the body of a streamed chat completion, or of /tokenize if it is only to be counted.
// This is the one place where a typed chat becomes JSON.
class ChatBody {
 public:
  // Without images, each becomes a note that it is omitted.
  explicit ChatBody(const api::ChatRequest& request, bool with_images = true,
                    bool for_tandem = false);

  [[nodiscard]] std::string take_json() { return std::move(json_); }
  // Restates a worker's error about this body, so that it names the client's own field.
  [[nodiscard]] http::StatusError for_client(const http::StatusError& error) const;
  // Restates a worker's notice of a field that it ignored, likewise.
  [[nodiscard]] std::string for_client(std::string notice) const;

 private:
  std::string json_;
  // The keys are the fields' names in the body.
  std::map<std::string, std::string, std::less<>> client_fields_;
};

}  // namespace tandem::gateway
