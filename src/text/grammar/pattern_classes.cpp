#include "text/grammar/pattern_classes.h"

namespace tandem::grammar {

std::optional<CharClass> CharClass::of_escape(char32_t letter) {
  if (letter == 'D' || letter == 'S' || letter == 'W') return ~*of_escape(letter - 'A' + 'a');
  const CharSet digits('0', '9');
  if (letter == 'd') return CharClass{digits, *CharSet::category("Nd")};
  if (letter == 's') {
    const CharSet spaces = CharSet::of(U" \t\n\v\f\r");
    const CharSet rare = CharSet::of(U"\x1C\x1D\x1E\x1F\x85\uFEFF") | *CharSet::category("Z");
    return CharClass{spaces, spaces | rare};
  }
  if (letter != 'w') return std::nullopt;
  const CharSet word = digits | CharSet('a', 'z') | CharSet('A', 'Z') | CharSet::of(U"_");
  return CharClass{word, word | CharSet(0x80, CharSet::kLast)};
}

CharClass CharClass::dot() {
  return ~CharClass{CharSet::of(U"\n"), CharSet::of(U"\n\r\u2028\u2029")};
}

}  // namespace tandem::grammar
