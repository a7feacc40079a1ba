#pragma once

#include <optional>
#include <string>

#include "speech/transcript.h"

namespace tandem::api::audio {

enum class Format : uint8_t { json, text, srt, vtt, verbose_json };

inline constexpr std::string_view kFormatNames[]{"json", "text", "srt", "vtt", "verbose_json"};

std::optional<Format> format_named(std::string_view name);
std::string_view content_type(Format format);

// How a client wants a transcript.
struct Layout {
  Format format = Format::json;
  bool translated = false;
  bool has_words = false;
};

std::string write_transcript(const speech::Transcript& transcript, const Layout& layout);

// These two are the events of a stream.
std::string delta_event(std::string_view text);
std::string done_event(const speech::Transcript& transcript);

}  // namespace tandem::api::audio
