#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace tandem {

// A tokenizer's pattern, written for Oniguruma and run by PCRE2's JIT. Threads may share one.
class Regex {
 public:
  // A pattern that does not compile, or that PCRE2 would read differently, is an Error.
  explicit Regex(std::string_view pattern);
  static Regex literal(std::string_view text);

  [[nodiscard]] bool may_match_empty() const;

  // Visits each match that is not empty, from left to right. The text must be valid UTF-8.
  void for_each_match(std::string_view text,
                      const std::function<void(size_t begin, size_t end)>& visit) const;

 private:
  std::shared_ptr<const void> code_;
};

}  // namespace tandem
