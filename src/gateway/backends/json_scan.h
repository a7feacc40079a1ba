#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include "api/model_defaults.h"

// These functions read the few parts of workers' JSON that the gateway needs.
namespace tandem::gateway {

struct ListedModel {
  std::string id;
  std::string json;  // This is the model's whole entry.
  bool is_tandem;
  std::string fingerprint;  // This identifies the weights and numerics. Only tandem reports it.
  std::string type;         // This is the name of its api::ModelType.
  std::string source;       // All the names of one model have the same source.
  api::ModelDefaults defaults;
  std::vector<std::string> aliases;  // See api::ServedModel.
};

// Reads the body of GET /v1/models. The result is empty if the body is not such a list.
std::vector<ListedModel> read_model_list(std::string_view body);

// Reads the body of GET /tandem/holdings. Returns nothing if it is malformed or of another version.
std::optional<std::vector<uint64_t>> read_cached_prefixes(std::string_view body);

// Returns the text itself if it is JSON, and else a JSON string of it.
std::string as_json(std::string_view text);

}  // namespace tandem::gateway
