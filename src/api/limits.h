#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "text/jinja/json_input.h"

// These limits bound one request. Each is checked before the work that it bounds.
namespace tandem::api::limits {

// The depth is half of a template's, since a tool call's arguments are JSON within the JSON.
inline constexpr jinja::JsonLimits kJson{
    .depth = 60, .object_keys = 10'000, .values = 1'000'000, .large_values = 200'000};

inline constexpr int64_t kChoices = 128;
inline constexpr size_t kAnswers = 256;                // This counts prompts times choices.
inline constexpr size_t kPromptTokens = 4'000'000;     // This is the sum over all answers.
inline constexpr size_t kEchoedEntries = 1'000'000;    // An entry is a token or an alternative.
inline constexpr size_t kWithheldEntries = 2'000'000;  // This bounds a reply that does not stream.
// A request embeds or ranks this many texts. Their tokens count as a prompt's.
inline constexpr size_t kPassages = 2048;

inline constexpr size_t kStopStrings = 64;
inline constexpr size_t kStopStringBytes = 1024;
inline constexpr size_t kStopTokens = 256;
inline constexpr int64_t kAlternatives = 20;
inline constexpr size_t kBiases = 4096;
inline constexpr size_t kSaltBytes = 1024;
inline constexpr size_t kTools = 512;
inline constexpr size_t kToolNameBytes = 200;

// These three count all of a request's images.
inline constexpr int64_t kImagePixels = 400'000'000;
inline constexpr size_t kImageBytes = size_t{32} << 20;
inline constexpr std::chrono::seconds kFetchTime{10};

// A prompt's text beyond both of these is refused without being tokenized.
inline constexpr size_t kTextBytes = size_t{1} << 20;
inline constexpr size_t kTextBytesPerContextToken = 32;

}  // namespace tandem::api::limits
