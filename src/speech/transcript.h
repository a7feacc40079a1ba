#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/token.h"

namespace tandem::speech {

struct Vocabulary;

// Times are in seconds from the start of the recording.
struct Word {
  std::string text;
  double start = 0;
  double end = 0;
};

struct Segment {
  int64_t seek = 0;  // The first frame of its window.
  double start = 0;
  double end = 0;
  std::string text;             // It usually starts with a space.
  std::vector<TokenId> tokens;  // With its timestamps.
  std::vector<Word> words;
  // These are its whole window's.
  double temperature = 0;
  double mean_logprob = 0;
  double compression_ratio = 0;
  double no_speech = 0;
};

struct Transcript {
  std::string language;  // Its name, or nothing if there was no sound to tell it by.
  double seconds = 0;
  std::vector<Segment> segments;

  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string srt() const;
  [[nodiscard]] std::string vtt() const;
};

std::string_view without_spaces(std::string_view text);  // Those at either end.

// Fills in a segment's words. `starts` has the time of each of its text tokens, and of what
// follows.
void split_words(Segment& segment, std::span<const double> starts, const Vocabulary& vocabulary,
                 bool by_spaces);

}  // namespace tandem::speech
