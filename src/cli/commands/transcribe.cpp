#include <future>

#include "api/audio/reply.h"
#include "base/files.h"
#include "base/log.h"
#include "base/mapped_file.h"
#include "base/progress_bar.h"
#include "cli/flags/engine_flags.h"
#include "cli/flags/flag_values.h"
#include "hub/resolve.h"
#include "models/suggestions.h"
#include "speech/speech_worker.h"

namespace tandem::cli {
namespace {

// A file is decoded twice, so a pipe has to be held in memory.
speech::AudioFile open_audio(const std::string& path) {
  constexpr size_t kMostPipedBytes = size_t{1} << 30;
  const std::string name = path == "-" ? "standard input" : printable(path);
  if (std::error_code ignored; path != "-" && std::filesystem::is_regular_file(path, ignored)) {
    const auto file = std::make_shared<MappedFile>(path);
    return {
        name, {reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size()}, file};
  }
  const auto bytes = std::make_shared<std::string>(
      path == "-" ? read_standard_input(kMostPipedBytes) : read_file(path, kMostPipedBytes));
  return {name, *bytes, bytes};
}

class Transcribe : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add_model(model_);
    flags.add("FILE", file_, "A WAV, FLAC, MP3, Ogg, M4A or WebM file, or - for standard input")
        .required = true;
    flags.add("-o,--output", output_,
              "Write it here, in the format of its ending: .txt, .srt, .vtt or .json", "FILE");
    flags.add("--format", format_, "Text by default, or subtitles").choices = {"text", "srt",
                                                                               "vtt"};
    flags.add("--json", json_, "Print one JSON object, with the text and its segments");
    flags.add("--words", settings_.times_words, "Add each word's times to the JSON");
    flags.add("-l,--language", settings_.language, "Such as en or de: detected by default", "CODE");
    flags.add("--translate", settings_.translates, "Write English, whatever is spoken");
    flags.add("-p,--prompt", settings_.prompt, "Text that came before, or names to spell", "TEXT");
    flags.add("--temperature", temperature_,
              "That of the first attempt at each window: 0 by default", "T");
    engine_flags_.declare_formats(flags);
    engine_flags_.declare_execution(flags);
  }

  void run() override {
    if (output_ == "-") output_.reset();
    const api::audio::Layout layout{chosen_format(), settings_.translates, settings_.times_words};
    if (layout.has_words && layout.format != api::audio::Format::verbose_json)
      fail<UsageError>("--words needs --json.");
    read_number("--temperature", temperature_, 0, 1, settings_.temperature);
    const EngineOptions options = engine_flags_.options();
    engine_flags_.check();
    if (output_) check_writable(*output_);
    if (std::error_code ignored; output_ && std::filesystem::equivalent(*output_, file_, ignored))
      fail<UsageError>("-o would replace the recording. Name another file.");
    // These are checked before a download.
    const speech::AudioFile audio = open_audio(file_);
    const speech::AudioReader header(audio);

    const std::filesystem::path path = resolve_model(model_, Need::weights);
    const auto checkpoint = Checkpoint::open(path);
    if (!checkpoint->speech()) fail("{} is not a speech model. Try {}.", model_, kSpeechModelName);
    speech::Recording recording(audio, checkpoint->speech()->mel_bins, std::nullopt);
    while (recording.survey_more()) {
    }
    const auto transcription = std::make_shared<speech::Transcription>(
        std::make_shared<speech::Vocabulary>(*checkpoint, Tokenizer::load(path), model_),
        std::move(recording), settings_);
    EngineHost host(engine_flags_);
    speech::SpeechWorker worker(
        host.load(*checkpoint, model_, speech::SpeechOptions{options.model, options.eager}), 0);
    const double took = finish(worker, transcription);

    const speech::Transcript& transcript = transcription->transcript();
    const std::string text = write_transcript(transcript, layout) +
                             (layout.format == api::audio::Format::verbose_json ? "\n" : "");
    output_ ? write_file(*output_, text) : print(text);
    log::info("{:.1f} s of {} in {:.2f} s", transcript.seconds,
              transcript.segments.empty() ? "sound with no speech" : transcript.language, took);
  }

 private:
  [[nodiscard]] api::audio::Format chosen_format() const {
    using api::audio::Format;
    if (json_ && format_) fail<UsageError>("--json cannot go with --format. Leave one out.");
    std::string name = json_     ? ".json"
                       : format_ ? "." + *format_
                                 : std::filesystem::path(output_.value_or("")).extension().string();
    std::ranges::transform(name, name.begin(),
                           [](unsigned char letter) { return std::tolower(letter); });
    if (name == ".json") return Format::verbose_json;
    return name == ".srt" ? Format::srt : name == ".vtt" ? Format::vtt : Format::text;
  }

  // Returns the seconds that it took.
  static double finish(speech::SpeechWorker& worker,
                       const std::shared_ptr<speech::Transcription>& transcription) {
    ProgressBar bar(0);
    const auto done = std::make_shared<std::promise<void>>();
    const auto submission = worker.submit(
        transcription,
        [&bar, done](const speech::Transcription& so_far, const std::exception_ptr& error) {
          const double all = so_far.transcript().seconds;
          if (error) {
            done->set_exception(error);
          } else if (so_far.is_done()) {
            done->set_value();
          } else {
            bar.show(so_far.seconds_done() / all,
                     fmt::format("{:.0f} of {:.0f} s", so_far.seconds_done(), all));
          }
        });
    done->get_future().get();
    return bar.seconds();
  }

  std::string model_;
  std::string file_;
  std::optional<std::string> output_;
  std::optional<std::string> format_;
  bool json_ = false;
  std::optional<double> temperature_;
  speech::TranscriptionSettings settings_;
  EngineFlags engine_flags_;
};

const Registration<Transcribe> kTranscribe("transcribe", "Turn speech into text or subtitles");

}  // namespace
}  // namespace tandem::cli
