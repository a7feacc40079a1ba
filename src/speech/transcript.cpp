#include "speech/transcript.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/utf8.h"
#include "speech/vocabulary.h"
#include "text/tokenizer/spelling.h"

namespace tandem::speech {
namespace {

std::string clock_time(double seconds, char point) {
  const int64_t thousandths = std::llround(seconds * 1000);
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", thousandths / 3'600'000, thousandths / 60'000 % 60,
                     thousandths / 1000 % 60, point, thousandths % 1000);
}

// A line break or an arrow in the text would start another cue.
std::string cue(const Segment& segment, char point, std::string text) {
  std::ranges::replace_if(text, [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
  while (text.find("-->") != std::string::npos) text = replace_all(text, "-->", "->");
  return fmt::format("{} --> {}\n{}\n\n", clock_time(segment.start, point),
                     clock_time(segment.end, point), without_spaces(text));
}

bool is_punctuation(std::string_view bytes) {
  constexpr std::string_view kWide[]{"\u3002", "\u3001", "\uff0c", "\uff01", "\uff1f"};
  return bytes.find_first_not_of(R"(.,!?:;")") == std::string_view::npos ||
         std::ranges::count(kWide, bytes) > 0;
}

}  // namespace

std::string_view without_spaces(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

std::string Transcript::text() const {
  std::string all;
  for (const Segment& segment : segments) all += segment.text;
  return std::string(without_spaces(all));
}

std::string Transcript::srt() const {
  std::string all;
  for (size_t i = 0; i < segments.size(); ++i)
    all += fmt::format("{}\n{}", i + 1, cue(segments[i], ',', segments[i].text));
  return all;
}

std::string Transcript::vtt() const {
  std::string all = "WEBVTT\n\n";
  for (const Segment& segment : segments)
    all += cue(segment, '.', replace_all(replace_all(segment.text, "&", "&amp;"), "<", "&lt;"));
  return all;
}

void split_words(Segment& segment, std::span<const double> starts, const Vocabulary& vocabulary,
                 bool by_spaces) {
  std::vector<Word>& words = segment.words;
  for (const TokenId token : segment.tokens) {
    if (token >= vocabulary.end) continue;
    const std::string bytes = vocabulary.tokenizer->token_bytes(token);
    const auto within = [&](double time) { return std::clamp(time, segment.start, segment.end); };
    if (words.empty() || bytes.starts_with(' ') ||
        (!by_spaces && !is_punctuation(bytes) &&
         utf8::find_invalid(words.back().text) == std::string::npos))
      words.push_back({"", within(starts[0]), within(starts[0])});
    words.back().text += bytes;
    // Punctuation takes the pause after a word.
    if (!is_punctuation(bytes)) words.back().end = within(starts[1]);
    starts = starts.subspan(1);
  }
  for (Word& word : words) word.text = utf8::repaired(without_spaces(word.text));
  std::erase_if(words, [](const Word& word) { return word.text.empty(); });
}

}  // namespace tandem::speech
