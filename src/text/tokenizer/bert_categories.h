#pragma once

// The classes of characters by which BERT's normalizer and pre-tokenizer act.
namespace tandem::bert {

bool is_control(char32_t character);  // Format and private-use characters too.
bool is_nonspacing_mark(char32_t character);
bool is_punctuation(char32_t character);  // Every ASCII symbol too.

}  // namespace tandem::bert
