#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::api {

// A string to search for with the Knuth-Morris-Pratt algorithm.
class StopString {
 public:
  // `text` is UTF-8, and not empty.
  explicit StopString(std::string_view text);

  [[nodiscard]] size_t size() const { return text_.size(); }
  [[nodiscard]] std::string_view text() const { return text_; }

  // Returns the length of the longest prefix of this string that a text ends with. `matched` is
  // that length before the text's last `byte`.
  [[nodiscard]] size_t advance(size_t matched, char byte) const;

 private:
  std::string text_;
  std::vector<uint32_t> borders_;  // This is the algorithm's failure function, by length matched.
};

// Passes a stream of text on, up to the first stop string that completes. If several end together,
// the longest counts. Text is held only while it may be the start of one. The result does not
// depend on how the stream is split, and each byte costs amortised constant time per string.
class StopFilter {
 public:
  // `stops` must outlive this. With `keep_stop`, the string itself is passed on too.
  StopFilter(std::span<const StopString> stops, bool keep_stop)
      : stops_(stops), keep_stop_(keep_stop), matched_(stops.size()) {}

  // If `text` is whole characters, so is the result. Unless `armed`, a stop string that ends here
  // is ordinary text.
  [[nodiscard]] std::string push(std::string_view text, bool armed);

  // Returns the text that is still held, at the end of the stream.
  [[nodiscard]] std::string finish();

  [[nodiscard]] bool stopped() const { return !met_.empty(); }
  [[nodiscard]] std::string_view met() const { return met_; }

 private:
  std::span<const StopString> stops_;
  bool keep_stop_;
  std::vector<size_t> matched_;
  std::string held_;
  std::string_view met_;
};

}  // namespace tandem::api
