#pragma once

#include <string>
#include <string_view>

#include "http/message.h"

namespace tandem::api {

// This comment keeps a silent stream of OpenAI's events open.
inline constexpr std::string_view kHeartbeat = ": keep-alive\n\n";
inline constexpr std::string_view kEndOfStream = "data: [DONE]\n\n";
// An event that only says how far the prompt is starts like this.
inline constexpr std::string_view kProgressStart = R"(data: {"prompt_progress")";

std::string data_event(std::string_view json);
// Writes an event whose type is also in its JSON. `members` is an object with the other members.
std::string typed_event(std::string_view type, std::string_view members);
// Returns the events that end a stream of OpenAI's with an error.
std::string stream_failure(const http::StatusError& error);

}  // namespace tandem::api
