// Stop strings, the JSON writer and the limiter of warnings.

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "api/generation/stop_strings.h"
#include "json/writer.h"
#include "serving/warnings.h"

namespace tandem::api {
namespace {

TEST(StopFilter, HoldsOnlyWhatMayStartAStopString) {
  const std::vector stops{StopString("red fox")};
  StopFilter filter(stops, false);
  EXPECT_EQ(filter.push("a red", true), "a ");
  EXPECT_EQ(filter.push(" hen, a re", true), "red hen, a ");
  EXPECT_EQ(filter.push("d", true), "");
  EXPECT_EQ(filter.finish(), "red");
  EXPECT_FALSE(filter.stopped());
}

TEST(StopFilter, FindsAStringThatBeginsAndEndsInsideTokens) {
  const std::vector stops{StopString("red fox")};
  StopFilter filter(stops, false);
  EXPECT_EQ(filter.push("tired", true), "ti");
  EXPECT_EQ(filter.push(" foxes", true), "");
  EXPECT_TRUE(filter.stopped());
  EXPECT_EQ(filter.push("more", true) + filter.finish(), "");
}

TEST(StopFilter, FindsAStringThatOverlapsOneThatCameTooEarly) {
  const std::vector stops{StopString("aba")};
  StopFilter filter(stops, false);
  EXPECT_EQ(filter.push("xaba", false), "x");
  EXPECT_EQ(filter.push("ba", true), "ab");
  EXPECT_TRUE(filter.stopped());
}

// The definition: the shortest start of the text that ends with a stop string, less the longest.
std::string cut_at_stop(const std::string& text, const std::vector<std::string>& stops, bool keep) {
  for (size_t end = 1; end <= text.size(); ++end) {
    size_t longest = 0;
    for (const std::string& stop : stops) {
      if (text.substr(0, end).ends_with(stop)) longest = std::max(longest, stop.size());
    }
    if (longest > 0) return text.substr(0, keep ? end : end - longest);
  }
  return text;
}

TEST(StopFilter, AgreesWithAPlainSearchHoweverTheTextIsSplit) {
  std::mt19937 random(1);
  const auto letters = [&](size_t count) {
    std::string text;
    while (text.size() < count) text += "aab"[random() % 3];
    return text;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const std::vector texts{letters(3 + random() % 6), letters(4 + random() % 3)};
    const std::vector stops{StopString(texts[0]), StopString(texts[1])};
    const bool keep = trial % 2 == 0;
    StopFilter filter(stops, keep);
    std::string input;
    std::string output;
    while (input.size() < 30) {
      const std::string token = letters(random() % 5);
      input += token;
      output += filter.push(token, true);
    }
    ASSERT_EQ(output + filter.finish(), cut_at_stop(input, texts, keep))
        << input << " " << texts[0] << " " << texts[1];
  }
}

TEST(JsonWriter, SeparatesNestedValues) {
  JsonWriter json;
  json.begin_object().key("a").begin_list().begin_list().end_list().integer(-1).null().end_list();
  json.key("b").begin_object().end_object().key("c").number(-0.0).end_object();
  EXPECT_EQ(json.take(), R"({"a":[[],-1,null],"b":{},"c":-0.0})");
}

TEST(JsonWriter, EscapesWhatWouldEndAStringOrALineAndReplacesBadBytes) {
  EXPECT_EQ(JsonWriter().string("\"\\\n\r\u2028\xC2\x85\u00e9\xFF\xE2\x82").take(),
            "\"\\\"\\\\\\n\\u000d\\u2028\\u0085\u00e9\uFFFD\uFFFD\"");
}

TEST(WarningLimiter, PassesEachWarningOnceInAPeriod) {
  serving::WarningLimiter limiter;
  const serving::WarningLimiter::Clock::time_point start;
  EXPECT_EQ(limiter.admit("a", start), "a");
  EXPECT_EQ(limiter.admit("b", start), "b");
  EXPECT_EQ(limiter.admit("a", start + serving::WarningLimiter::kPeriod / 2), std::nullopt);
  EXPECT_EQ(limiter.admit("a", start + serving::WarningLimiter::kPeriod), "a");
}

TEST(WarningLimiter, SaysOnceThatAFloodIsLeftOut) {
  serving::WarningLimiter limiter;
  std::vector<std::string> lines;
  for (int i = 0; i < 1000; ++i) {
    if (const auto line = limiter.admit(std::to_string(i), {})) lines.push_back(*line);
  }
  EXPECT_EQ(lines.size(), serving::WarningLimiter::kPerPeriod + 1);
  EXPECT_THAT(lines.back(), ::testing::HasSubstr("left out"));
}

}  // namespace
}  // namespace tandem::api
