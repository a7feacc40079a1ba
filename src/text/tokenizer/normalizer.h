#pragma once

#include <string>
#include <variant>
#include <vector>

#include "text/marked_text.h"

namespace tandem {

// Rewrites text before it is split. What a step makes of request bytes is marked as request
// bytes, so that no look-alike can be normalised into a control token.
class Normalizer {
 public:
  struct UnicodeForm {
    bool compose;        // NFC and NFKC.
    bool compatibility;  // NFKC and NFKD.
  };
  struct Prepend {
    std::string text;
  };
  struct Replace {
    std::string from;
    std::string to;
  };
  using Step = std::variant<UnicodeForm, Prepend, Replace>;

  void add(Step step);
  [[nodiscard]] MarkedText apply(MarkedText text) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace tandem
