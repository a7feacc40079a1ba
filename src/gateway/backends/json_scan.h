#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "api/model_defaults.h"

// The little that the gateway reads of the JSON that passes through it.
namespace tandem::gateway {

struct ListedModel {
  std::string id;
  std::string json;  // Its whole entry.
  bool is_tandem;
  std::string fingerprint;  // Of its weights and numerics. Only tandem tells it.
  std::string type;         // The name of its api::ModelType.
  std::string source;       // The same for all the names of one model.
  api::ModelDefaults defaults;
};

// Reads the body of GET /v1/models. Empty if it is no such list.
std::vector<ListedModel> read_model_list(std::string_view body);

// Reads the body of GET /tandem/holdings. Empty if it is none of this version.
std::optional<std::vector<uint64_t>> read_cached_prefixes(std::string_view body);

// The text itself if it is JSON, and else a JSON string of it.
std::string as_json(std::string_view text);

}  // namespace tandem::gateway
