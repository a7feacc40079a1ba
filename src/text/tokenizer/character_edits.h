#pragma once

#include "text/marked_text.h"

// The steps of normalisation that look at one character at a time.
namespace tandem {

// Drops control, format and private-use characters, and makes all white space plain spaces.
MarkedText clean_controls(const MarkedText& text);

// Puts a space on each side of a CJK ideograph, which makes it a word.
MarkedText space_ideographs(const MarkedText& text);

MarkedText strip_marks(const MarkedText& text, bool nonspacing_only);
MarkedText lower_characters(MarkedText text);
MarkedText strip_spaces(const MarkedText& text, bool left, bool right);

}  // namespace tandem
