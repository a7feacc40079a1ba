#pragma once

#include <string>

#include "api/generation/choice_delta.h"
#include "json/writer.h"
#include "text/detokenizer.h"

namespace tandem::api::openai {

// A token as valid UTF-8 that tells it from others: its text, or "bytes:\xe2\x80" for one that is
// not whole characters, or "token_id:7" for one that spells nothing.
std::string token_label(TokenId id, const Tokenizer& tokenizer);

// Each writes the value of a choice's "logprobs".

// A token that the text leaves out, by `decode`, has no bytes.
void write_chat_logprobs(const ChoiceDelta& delta, const Tokenizer& tokenizer,
                         const DecodeOptions& decode, JsonWriter& json);
void write_completion_logprobs(const ChoiceDelta& delta, const Tokenizer& tokenizer,
                               JsonWriter& json);

}  // namespace tandem::api::openai
