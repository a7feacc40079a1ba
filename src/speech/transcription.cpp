#include "speech/transcription.h"

#include <algorithm>

#include "base/error.h"
#include "base/mix.h"
#include "base/portable_math.h"
#include "engine/logits.h"

namespace tandem::speech {
namespace {

// These are the thresholds that the model's authors recommend.
constexpr double kMostCompression = 2.4;
constexpr double kLeastLogprob = -1;
constexpr double kMostNoSpeech = 0.6;
constexpr double kTemperatureStep = 0.2;
constexpr double kHottestPrompt = 0.5;

// Some speech does repeat itself, and the last attempt is then the worst: nonsense that repeats
// nothing.
bool is_better_failure(const Attempt& one, const Attempt& other) {
  if (std::min(one.mean_logprob(), other.mean_logprob()) < kLeastLogprob)
    return one.mean_logprob() > other.mean_logprob();
  constexpr double kMuchLess = 0.8;
  return one.compression_ratio() < kMuchLess * other.compression_ratio();
}

}  // namespace

Transcription::Transcription(std::shared_ptr<const Vocabulary> vocabulary, Recording recording,
                             TranscriptionSettings settings)
    : vocabulary_(std::move(vocabulary)),
      recording_(std::move(recording)),
      settings_(std::move(settings)) {
  if (settings_.language || !vocabulary_->is_multilingual) {
    language_ = &vocabulary_->language(settings_.language.value_or("en"));
    transcript_.language = language_->name;
  }
  if (settings_.translates && !vocabulary_->is_multilingual)
    fail<RequestError>("The model knows only English, and cannot translate. Use another model.");
  if (const std::string_view prompt = without_spaces(settings_.prompt); !prompt.empty()) {
    earlier_ = vocabulary_->tokenizer->encode(" " + std::string(prompt),
                                              {.add_special = false, .parse_special = false});
    // A tokenizer reads text such as "<|1.00|>" as a timestamp.
    std::erase_if(earlier_, [&](TokenId token) { return token >= vocabulary_->end; });
  }
  transcript_.seconds = recording_.seconds();
}

std::vector<TokenId> Transcription::task_tokens() const {
  const Vocabulary& v = *vocabulary_;
  if (!v.is_multilingual) return {v.start};
  return {v.start, language_->token, settings_.translates ? v.translate : v.transcribe};
}

double Transcription::time_at(int64_t position) const {
  return static_cast<double>(std::min(seek_ + 2 * position, recording_.frames())) /
         kFramesPerSecond;
}

void Transcription::run_next(Phase phase, std::vector<TokenId> tokens, int position, int outputs) {
  phase_ = phase;
  input_ = std::move(tokens);
  position_ = position;
  outputs_ = outputs;
}

void Transcription::start_window(SpeechModel& model, int slot) {
  const auto [frames, features] = recording_.window(seek_);
  frames_heard_ = frames;
  if (features.empty()) {
    end_window();
    return;
  }
  slot_ = slot;
  context_ = model.model().info().context_length;
  const std::span<const Rows> keys = model.encode(slot, features);
  if (settings_.times_words)
    alignment_.emplace(model.config(), keys, static_cast<int>(frames_heard_ + 1) / 2);
  if (language_ == nullptr) {
    run_next(Phase::detecting, {vocabulary_->start});
  } else {
    start_attempt(0);
  }
}

void Transcription::take(const SpeechModel::Decoded& decoded) {
  const std::span<const float> first = decoded.logits[0];
  if (phase_ == Phase::detecting) {
    detect_language(first);
  } else if (phase_ == Phase::aligning) {
    time_words(decoded.queries);
  } else {
    if (phase_ == Phase::prompting)
      no_speech_ =
          portable::exp(std::max(first[vocabulary_->no_speech] - log_normalizer(first), -700.0));
    add_token(decoded.logits[outputs_ - 1]);
  }
}

void Transcription::detect_language(std::span<const float> logits) {
  language_ = &*std::ranges::max_element(vocabulary_->languages, {},
                                         [&](const Language& one) { return logits[one.token]; });
  start_attempt(0);
}

void Transcription::start_attempt(int tries) {
  tries_ = tries;
  const auto kept = std::min<int64_t>(std::ssize(earlier_), context_ / 2 - 1);
  earlier_.erase(earlier_.begin(), earlier_.end() - kept);
  std::vector<TokenId> prompt = earlier_;
  if (!prompt.empty()) prompt.insert(prompt.begin(), vocabulary_->earlier_text);
  const std::vector<TokenId> task = task_tokens();
  prompt.insert(prompt.end(), task.begin(), task.end());
  // The pass that times words has the task's tokens and two more.
  const auto most = std::min<int64_t>(
      context_ / 2, context_ - std::max(std::ssize(prompt), std::ssize(task) + 2));
  attempt_.emplace(*vocabulary_, settings_.temperature + tries * kTemperatureStep,
                   mix(seek_ * 8 + tries, settings_.seed), static_cast<int>(most));
  // The chance of no speech is read at the start token.
  run_next(Phase::prompting, std::move(prompt), 0, static_cast<int>(task.size()));
}

void Transcription::add_token(std::span<const float> logits) {
  attempt_->add_token(logits);
  if (!attempt_->is_done()) {
    run_next(Phase::writing, {attempt_->tokens().back()},
             position_ + static_cast<int>(input_.size()));
    return;
  }
  const bool is_unsure = attempt_->mean_logprob() < kLeastLogprob;
  if (is_unsure && no_speech_ > kMostNoSpeech) {
    end_window();
    return;
  }
  if (is_unsure || attempt_->compression_ratio() > kMostCompression) {
    if (!best_failure_ || is_better_failure(*attempt_, *best_failure_))
      best_failure_.emplace(*attempt_);
    if (attempt_->temperature() + kTemperatureStep < 1.001) {
      start_attempt(tries_ + 1);
      return;
    }
    attempt_.emplace(*best_failure_);
  }
  cut_segments();
  if (!alignment_ || segments_.empty()) {
    end_window();
    return;
  }
  std::vector<TokenId> plain = task_tokens();
  plain.push_back(vocabulary_->no_timestamps);
  for (const Segment& segment : segments_)
    std::ranges::copy_if(segment.tokens, std::back_inserter(plain),
                         [&](TokenId token) { return token < vocabulary_->end; });
  plain.push_back(vocabulary_->end);
  run_next(Phase::aligning, std::move(plain));
}

// Two timestamps in a row end a segment. What follows the last such pair is heard again with the
// next window, unless it is closed too.
void Transcription::cut_segments() {
  const std::vector<TokenId>& tokens = attempt_->tokens();
  const TokenId zero = vocabulary_->first_timestamp;
  const auto add = [&](auto begin, auto end, int64_t last_position) {
    Segment segment{seek_,
                    time_at(*begin - zero),
                    time_at(last_position),
                    vocabulary_->text({begin, end}),
                    {begin, end},
                    {},
                    attempt_->temperature(),
                    attempt_->mean_logprob(),
                    attempt_->compression_ratio(),
                    no_speech_};
    if (!without_spaces(segment.text).empty()) segments_.push_back(std::move(segment));
  };
  const auto are_timestamps = [&](TokenId a, TokenId b) { return a >= zero && b >= zero; };
  auto next = tokens.begin();
  for (auto pair = next;
       (pair = std::adjacent_find(next, tokens.end(), are_timestamps)) != tokens.end();
       next = pair + 1)
    add(next, pair + 1, *pair - zero);
  if (tokens.end() - next > 1 && tokens.back() >= zero) {
    add(next, tokens.end(), tokens.back() - zero);
  } else if (next == tokens.begin()) {
    add(next, tokens.end(), SpeechConfig::kWindowPositions);
  } else {
    frames_heard_ = std::min<int64_t>(frames_heard_, int64_t{2} * (*(next - 1) - zero));
  }
}

void Transcription::time_words(std::span<const Rows> queries) {
  std::vector<double> times;
  for (const int position : alignment_->starts(queries, static_cast<int>(task_tokens().size())))
    times.push_back(time_at(position));
  std::span<const double> left = times;
  for (Segment& segment : segments_) {
    split_words(segment, left, *vocabulary_, settings_.translates || language_->has_spaces());
    left = left.subspan(std::ranges::count_if(
        segment.tokens, [&](TokenId token) { return token < vocabulary_->end; }));
  }
  end_window();
}

void Transcription::end_window() {
  if (!segments_.empty()) transcript_.language = language_->name;
  // Music or noise at the start must not decide the language.
  if (transcript_.language.empty()) language_ = nullptr;
  for (Segment& segment : segments_) {
    earlier_.insert(earlier_.end(), segment.tokens.begin(), segment.tokens.end());
    if (settings_.temperature + tries_ * kTemperatureStep > kHottestPrompt) earlier_.clear();
    transcript_.segments.push_back(std::move(segment));
  }
  segments_.clear();
  attempt_.reset();
  best_failure_.reset();
  alignment_.reset();
  seek_ += frames_heard_;
  phase_ = Phase::between_windows;
}

}  // namespace tandem::speech
