#include "api/audio/reply.h"

#include <algorithm>
#include <cmath>

#include "api/event_stream.h"
#include "json/writer.h"
#include "serving/response_sink.h"

namespace tandem::api::audio {
namespace {

void write_segments(JsonWriter& json, const speech::Transcript& transcript) {
  json.key("segments").begin_list();
  int64_t id = 0;
  for (const speech::Segment& segment : transcript.segments) {
    json.begin_object().key("id").integer(id++).key("seek").integer(segment.seek);
    json.key("start").number(segment.start).key("end").number(segment.end);
    json.key("text").string(segment.text).key("tokens").token_ids(segment.tokens);
    json.key("temperature")
        .number(segment.temperature)
        .key("avg_logprob")
        .number(segment.mean_logprob);
    json.key("compression_ratio").number(segment.compression_ratio);
    json.key("no_speech_prob").number(segment.no_speech).end_object();
  }
  json.end_list();
}

void write_words(JsonWriter& json, const speech::Transcript& transcript) {
  json.key("words").begin_list();
  for (const speech::Segment& segment : transcript.segments) {
    for (const auto& [text, start, end] : segment.words)
      json.begin_object()
          .key("word")
          .string(text)
          .key("start")
          .number(start)
          .key("end")
          .number(end)
          .end_object();
  }
  json.end_list();
}

}  // namespace

std::optional<Format> format_named(std::string_view name) {
  const auto* found = std::ranges::find(kFormatNames, name);
  if (found == std::end(kFormatNames)) return std::nullopt;
  return static_cast<Format>(found - kFormatNames);
}

std::string_view content_type(Format format) {
  if (format == Format::json || format == Format::verbose_json) return serving::kJson;
  return format == Format::vtt ? "text/vtt; charset=utf-8" : "text/plain; charset=utf-8";
}

std::string write_transcript(const speech::Transcript& transcript, const Layout& layout) {
  if (layout.format == Format::text) return transcript.text() + "\n";
  if (layout.format == Format::srt) return transcript.srt();
  if (layout.format == Format::vtt) return transcript.vtt();
  JsonWriter json;
  json.begin_object().key("text").string(transcript.text());
  if (layout.format == Format::verbose_json) {
    json.key("task").string(layout.translated ? "translate" : "transcribe");
    json.key("language").string(layout.translated ? "english" : transcript.language);
    json.key("duration").number(transcript.seconds);
    write_segments(json, transcript);
    if (layout.has_words) write_words(json, transcript);
  }
  json.key("usage").begin_object().key("type").string("duration");
  return json.key("seconds").number(std::ceil(transcript.seconds)).end_object().end_object().take();
}

std::string delta_event(std::string_view text) {
  JsonWriter json;
  return data_event(json.begin_object()
                        .key("type")
                        .string("transcript.text.delta")
                        .key("delta")
                        .string(text)
                        .end_object()
                        .take());
}

std::string done_event(const speech::Transcript& transcript) {
  JsonWriter json;
  json.begin_object()
      .key("type")
      .string("transcript.text.done")
      .key("text")
      .string(transcript.text());
  return data_event(json.end_object().take()).append(kEndOfStream);
}

}  // namespace tandem::api::audio
