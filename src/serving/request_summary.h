#pragma once

#include <string>
#include <string_view>

namespace tandem::serving {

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
  // Only the model. A malformed form is a RequestError.
  static RequestSummary of_form(std::string_view content_type, std::string_view body);
};

}  // namespace tandem::serving
