#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The little that the gateway reads of the JSON that passes through it.
namespace tandem::gateway {

// A field of the wrong type counts as absent, as all do in a body that is not a JSON object. The
// worker will say what is wrong.
struct RequestSummary {
  std::string model;
  std::string cache_salt;
  std::string_view prompt;  // The JSON of `messages` or `prompt`, within the body.
  bool stream = false;
  bool has_resume_field = false;

  static RequestSummary of(std::string_view body);
};

struct ListedModel {
  std::string id;
  std::string json;  // Its whole entry.
  bool is_tandem;
  std::string fingerprint;  // Of its weights and numerics. Only tandem tells it.
};

// Reads the body of GET /v1/models. Empty if it is no such list.
std::vector<ListedModel> read_model_list(std::string_view body);

// The text itself if it is JSON, and else a JSON string of it.
std::string as_json(std::string_view text);

}  // namespace tandem::gateway
