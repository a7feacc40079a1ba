#include "api/audio/request.h"

#include <utility>

#include "api/form_value.h"
#include "api/openai/settings.h"

namespace tandem::api::audio {
namespace {

constexpr int kMostHours = 4;
constexpr std::string_view kAudioScalars[]{"seed", "stream", "temperature"};

// Clients send an empty text for what the user left blank.
std::optional<std::string_view> unless_blank(const Field& field) {
  const std::optional<std::string_view> text = field.string();
  return text == "" ? std::nullopt : text;
}

speech::TranscriptionSettings read_transcription_settings(Fields& form) {
  speech::TranscriptionSettings settings;
  if (const auto language = unless_blank(form["language"]); language != "auto")
    settings.language = language;
  settings.prompt = form["prompt"].string().value_or("");
  const Field temperature = form["temperature"];
  settings.temperature = temperature.number().value_or(0);
  if (settings.temperature < 0 || settings.temperature > 1) temperature.expect("from 0 to 1");
  settings.seed = form["seed"].integer(0).value_or(0);
  return settings;
}

}  // namespace

SpeechCall read_speech_call(std::string_view content_type, const serving::BodyPtr& body,
                            const SpeechBackend& backend, bool translates) {
  if (!http::is_form(content_type))
    fail<RequestError>(
        "This route takes multipart/form-data. Upload the file in a form, as 'curl -F' does.");
  std::optional<std::string_view> file;
  bool has_words = false;
  jinja::Dict fields;
  for (const http::FormPart& part : http::parse_form(content_type, body->text())) {
    if (part.name == "file") {
      if (std::exchange(file, part.content))
        fail<RequestError>("The form has more than one file. Send a request for each.");
      continue;
    }
    jinja::Value value = form_value(part, kAudioScalars, "'file'");
    if (part.name == "timestamp_granularities[]" || part.name == "timestamp_granularities") {
      has_words |=
          Field(std::move(value), "timestamp_granularities").one_of({"word", "segment"}) == "word";
    } else {
      fields.set(jinja::Value::text(part.name), std::move(value));
    }
  }
  Fields form({jinja::Value(std::move(fields)), ""});
  static_cast<void>(openai::read_model_name(form, *backend.model));
  if (!file) throw FieldError("'file' is missing. Add it.", "file", "missing_required_parameter");
  constexpr size_t kLongestName = 255;
  if (!file->empty() && printable(*file, kLongestName) == *file)
    throw FieldError("'file' holds text, and no upload. With curl, write -F file=@NAME.", "file");

  const Field named = form["response_format"];
  const std::optional<Format> format = format_named(unless_blank(named).value_or("json"));
  if (!format) named.expect("json, text, srt, vtt or verbose_json");
  if (has_words && format != Format::verbose_json)
    named.reject("must be verbose_json, for the times of words.");
  const bool stream = form["stream"].boolean().value_or(false);
  if (stream && format != Format::json && format != Format::text)
    named.reject("must be json or text, since a stream has no times.");
  speech::TranscriptionSettings settings = read_transcription_settings(form);
  settings.translates = translates;
  settings.times_words = has_words;
  form.report_unread({"user", "chunking_strategy"});

  return {std::make_shared<speech::Recording>(speech::AudioFile{"The file", *file, body},
                                              backend.worker->config().mel_bins, kMostHours),
          std::move(settings),
          {*format, translates, has_words},
          stream};
}

}  // namespace tandem::api::audio
