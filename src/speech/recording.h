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
  // Decodes the whole file once, since its loudest moment sets the floor of every window. One that
  // is damaged or too long is a RequestError.
  Recording(AudioFile file, int mel_bins, std::optional<int> most_hours);
  Recording(Recording&&) noexcept;
  ~Recording();

  [[nodiscard]] double seconds() const { return static_cast<double>(samples_) / kSampleRate; }
  [[nodiscard]] int64_t frames() const { return samples_ / kHopSamples; }

  // Returns the [kWindowFrames][bins] features from frame `first` on, or nothing if no sound stands
  // out there. `first` must never go back.
  std::optional<std::vector<float>> window(int64_t first);

 private:
  class Spectrogram;

  bool is_steady(std::span<const float> powers);

  AudioFile file_;
  int bins_;
  int64_t samples_ = 0;
  float loudest_ = 0;
  std::unique_ptr<Spectrogram> spectrogram_;
  std::vector<float> powers_;
  int64_t first_frame_ = 0;  // That of `powers_`.
  std::vector<float>
      background_;  // For each group of bands, in the last window that was long enough to tell.
};

}  // namespace tandem::speech
