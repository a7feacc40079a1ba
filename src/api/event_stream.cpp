#include "api/event_stream.h"

#include <fmt/format.h>

#include "serving/errors.h"

namespace tandem::api {

std::string data_event(std::string_view json) { return fmt::format("data: {}\n\n", json); }

std::string typed_event(std::string_view type, std::string_view members) {
  return fmt::format("event: {0}\ndata: {{\"type\":\"{0}\"{1}{2}\n\n", type,
                     members == "{}" ? "" : ",", members.substr(1));
}

std::string stream_failure(const http::StatusError& error) {
  return data_event(serving::error_json(error)).append(kEndOfStream);
}

}  // namespace tandem::api
