#pragma once

#include <string_view>

#include "text/grammar/duplicates.h"
#include "text/grammar/recognizer.h"

namespace tandem::grammar {

// A position in a text: the grammar's state, and the items and keys that must not be repeated.
struct Cursor {
  Recognizer::State state = Recognizer::kDead;
  DuplicateCheck duplicates;

  Cursor() = default;
  explicit Cursor(Recognizer::State start) : state(start) {}

  [[nodiscard]] bool is_dead() const { return state == Recognizer::kDead; }
  // The cursor dies if the bytes break the grammar, or if only a duplicate could follow them.
  void advance(Recognizer& recognizer, std::string_view bytes);
};

}  // namespace tandem::grammar
