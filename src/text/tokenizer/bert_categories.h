#pragma once

// The character classes that BERT's normalizer and pre-tokenizer use.
namespace tandem::bert {

bool is_control(char32_t character);  // This includes format and private-use characters.
bool is_nonspacing_mark(char32_t character);
bool is_punctuation(char32_t character);  // This includes every ASCII symbol.

}  // namespace tandem::bert
