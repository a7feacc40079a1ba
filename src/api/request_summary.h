#pragma once

#include <string>
#include <string_view>

namespace tandem::api {

// What routing needs of a request's body. A field of the wrong type counts as absent, as all do in
// a body that is not a JSON object. Whoever reads the whole will say what is wrong.
struct RequestSummary {
  std::string model;
  std::string cache_salt;
  std::string_view prompt;  // The JSON of `messages` or `prompt`, within the body.
  std::string_view tools;   // Likewise.
  bool stream = false;
  bool has_resume_field = false;
  bool has_malformed_salt = false;

  static RequestSummary of(std::string_view body);
  // Reads a form if `form_type` is not empty, and else JSON. A form yields only the model, and a
  // malformed one is a RequestError.
  static RequestSummary of(std::string_view body, std::string_view form_type);
};

}  // namespace tandem::api
