#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// What `tandem serve` makes of the flags of llama-server, vLLM and SGLang.
namespace tandem::cli {

struct PeerFlag {
  enum class Takes : uint8_t { nothing, value, optional_value };

  std::string_view names;  // With commas between them.
  Takes takes = Takes::nothing;
  // The flag of ours that gets the value. One without dashes is a generation setting, or else one
  // of the words below.
  std::string_view becomes{};
  // Values that mean something else to us, as "theirs=ours" with commas between. A value with no
  // "=" asks for what tandem does anyway.
  std::string_view values{};
  // If this is set, it is the cure for any value that is not listed.
  std::string_view refusal{};
};

// These say which model to serve, and how llama-server's context is divided.
inline constexpr std::string_view kModelName = "MODEL";
inline constexpr std::string_view kModelFile = "FILE";
inline constexpr std::string_view kModelRevision = "REVISION";
inline constexpr std::string_view kSharedContext = "CONTEXT";
inline constexpr std::string_view kUnifiedCache = "UNIFIED";
inline constexpr std::string_view kServesEncoder = "ENCODER";

// The variables in which they take a key, each with our flag for its value.
inline constexpr std::pair<const char*, const char*> kPeerKeyVariables[]{
    {"VLLM_API_KEY", "--api-key"},
    {"LLAMA_API_KEY", "--api-key"},
    {"LLAMA_ARG_API_KEY_FILE", "--api-key-file"}};

// Returns null for a flag that is not known.
const PeerFlag* find_peer_flag(std::string_view name);

std::vector<std::string> peer_flag_names();

}  // namespace tandem::cli
