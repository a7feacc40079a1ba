#pragma once

#include <optional>

#include "models/speech/speech_config.h"
#include "speech/audio_file.h"
#include "speech/mel_filters.h"

namespace tandem::speech {

inline constexpr int kFramesPerSecond = kSampleRate / kHopSamples;
inline constexpr int kWindowFrames = 2 * SpeechConfig::kWindowPositions;

// A file's spectrogram, of which only one window is in memory at a time.
class Recording {
 public:
  Recording(AudioFile file, int mel_bins, std::optional<int> most_hours);
  Recording(Recording&&) noexcept;
  ~Recording();

  // The whole file is decoded once before any other call, since its loudest moment sets the floor
  // of every window. This does a little of that, and returns false at the end. A file that is
  // damaged or too long is a RequestError.
  bool survey_more();

  [[nodiscard]] double seconds() const { return static_cast<double>(samples_) / kSampleRate; }
  [[nodiscard]] int64_t frames() const { return samples_ / kHopSamples; }

  struct Window {
    int64_t frames;               // How much of the recording it covers.
    std::vector<float> features;  // [kWindowFrames][bins]. A pause has none.
  };
  // Returns the window from frame `first` on, which must never go back.
  Window window(int64_t first);

 private:
  class Spectrogram;

  AudioFile file_;
  int bins_;
  std::optional<int> most_hours_;
  int64_t samples_ = 0;
  float loudest_ = 0;
  std::unique_ptr<Spectrogram> spectrogram_;
  std::vector<float> powers_;
  int64_t first_frame_ = 0;  // That of `powers_`.
};

}  // namespace tandem::speech
