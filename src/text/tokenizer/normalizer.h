#pragma once

#include <string>
#include <variant>
#include <vector>

#include "text/marked_text.h"
#include "text/tokenizer/character_map.h"
#include "text/tokenizer/regex.h"

namespace tandem {

// Rewrites text before it is split. Bytes that a step derives from the request's bytes stay marked
// as the request's, so that no look-alike can be normalised into a control token.
class Normalizer {
 public:
  struct UnicodeForm {
    bool compose;        // True for NFC and NFKC.
    bool compatibility;  // True for NFKC and NFKD.
  };
  struct Prepend {
    std::string text;
  };
  struct Replace {
    std::string from;
    std::string to;
  };
  struct ReplaceMatches {
    Regex pattern;
    std::string to;
  };
  struct Strip {
    bool left;
    bool right;
  };
  struct StripMarks {
    bool nonspacing_only;
  };
  struct Lowercase {};
  struct CleanControls {};
  struct SpaceIdeographs {};
  using Step = std::variant<UnicodeForm, Prepend, Replace, ReplaceMatches, Strip, StripMarks,
                            Lowercase, CleanControls, SpaceIdeographs, CharacterMap>;

  struct BertSteps {
    bool clean_controls = true;
    bool space_ideographs = true;
    bool strip_accents = true;
    bool lowercase = true;
  };

  void add(Step step);
  void add_bert(BertSteps steps);
  [[nodiscard]] MarkedText apply(MarkedText text) const;

 private:
  std::vector<Step> steps_;
};

}  // namespace tandem
