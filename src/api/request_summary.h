#pragma once

#include <string>
#include <string_view>

namespace tandem::api {

// A summary has the parts of a request's body that routing needs. A field of the wrong type counts
// as absent, as all do if the body is not a JSON object. The full parse reports such faults later.
struct RequestSummary {
  std::string model;
  std::string cache_salt;
  std::string_view prompt;  // This views the JSON of `messages` or `prompt`, in the body.
  std::string_view tools;   // This views the JSON of `tools` or `input_extra`, in the body.
  bool stream = false;
  bool has_resume_field = false;
  bool has_malformed_salt = false;

  static RequestSummary of(std::string_view body);
  // Reads a form if `form_type` is not empty, and else JSON. A form yields only the model, and a
  // malformed one is a RequestError.
  static RequestSummary of(std::string_view body, std::string_view form_type);
};

}  // namespace tandem::api
