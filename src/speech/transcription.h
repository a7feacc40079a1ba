#pragma once

#include "speech/alignment.h"
#include "speech/attempt.h"
#include "speech/recording.h"
#include "speech/speech_model.h"
#include "speech/transcript.h"

namespace tandem::speech {

struct TranscriptionSettings {
  std::optional<std::string> language;  // Without it, the first sound decides.
  bool translates = false;              // Into English.
  std::string prompt;                   // Text that came before, or words to spell.
  double temperature = 0;               // That of a window's first attempt.
  uint64_t seed = 0;
  bool times_words = false;
};

// One recording on its way to a transcript, a window at a time. It says which tokens to run, so
// that a step can hold those of several recordings.
class Transcription {
 public:
  // Settings that the model cannot follow are a RequestError.
  Transcription(std::shared_ptr<const Vocabulary> vocabulary, Recording recording,
                TranscriptionSettings settings);

  [[nodiscard]] bool is_done() const { return !has_window() && seek_ >= recording_.frames(); }
  [[nodiscard]] bool has_window() const { return phase_ != Phase::between_windows; }
  [[nodiscard]] double seconds_done() const {
    return static_cast<double>(seek_) / kFramesPerSecond;
  }
  [[nodiscard]] const Transcript& transcript() const { return transcript_; }

  // Encodes the next window into a slot, which is then its own for as long as it has_window(). A
  // silent one is skipped instead.
  void start_window(SpeechModel& model, int slot);
  [[nodiscard]] SpeechModel::Tokens next_tokens() const {
    return {slot_, input_, position_, outputs_};
  }
  void take(const SpeechModel::Decoded& decoded);

 private:
  enum class Phase : uint8_t { between_windows, detecting, prompting, writing, aligning };

  [[nodiscard]] std::vector<TokenId> task_tokens() const;
  [[nodiscard]] double time_at(int64_t position) const;
  void run_next(Phase phase, std::vector<TokenId> tokens, int position = 0, int outputs = 1);
  void detect_language(std::span<const float> logits);
  void start_attempt(int tries);
  void add_token(std::span<const float> logits);
  void cut_segments();
  void time_words(std::span<const Rows> queries);
  void end_window();

  std::shared_ptr<const Vocabulary> vocabulary_;
  Recording recording_;
  TranscriptionSettings settings_;
  const Language* language_ = nullptr;
  std::vector<TokenId> earlier_;  // What the next window is prompted with.
  int64_t seek_ = 0;
  Transcript transcript_;

  Phase phase_ = Phase::between_windows;
  int slot_ = 0;
  int context_ = 0;
  std::vector<TokenId> input_;
  int position_ = 0;
  int outputs_ = 0;
  int tries_ = 0;
  double no_speech_ = 0;
  std::optional<Attempt> attempt_;
  std::optional<Attempt> best_failure_;
  std::optional<Alignment> alignment_;
  std::vector<Segment> segments_;
  int64_t frames_heard_ = 0;  // The next window starts this much later.
};

}  // namespace tandem::speech
