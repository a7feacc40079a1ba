#pragma once

#include <string>

#include "api/generation/choice_delta.h"
#include "json/writer.h"
#include "text/detokenizer.h"

namespace tandem::api::openai {

// Returns a token's label, which is valid UTF-8 and distinguishes it from others: its text, or
// "bytes:\xe2\x80" if it is not whole characters, or "token_id:7" if it spells nothing.
std::string token_label(TokenId id, const Tokenizer& tokenizer);

// These functions write the value of a choice's "logprobs".

// A token that the `decode` options leave out of the text has no bytes.
void write_chat_logprobs(const ChoiceDelta& delta, const Tokenizer& tokenizer,
                         const DecodeOptions& decode, JsonWriter& json);
void write_completion_logprobs(const ChoiceDelta& delta, const Tokenizer& tokenizer,
                               JsonWriter& json);

}  // namespace tandem::api::openai
