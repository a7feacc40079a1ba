#pragma once

#include <vector>

#include "media/image_layout.h"
#include "text/chat_template.h"
#include "vision/prompt_image.h"

namespace tandem::vision {

// Tokenizes a rendered chat that has the rules' mark for each of `images`, and sets their starts.
// With `add_special` it adds what the model expects around a text.
std::vector<TokenId> encode_with_images(const MarkedText& chat, std::span<PromptImage> images,
                                        const ImageRules& rules, const ChatTemplate& chat_template,
                                        const Tokenizer& tokenizer, bool add_special = false);

// Returns the token that holds an image's places, unless the tokenizer lacks it.
std::optional<TokenId> find_filler(const ImageRules& rules, const Tokenizer& tokenizer);

}  // namespace tandem::vision
