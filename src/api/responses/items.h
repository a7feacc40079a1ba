#pragma once

#include <string>
#include <string_view>

#include "api/field.h"
#include "history/history.h"

// This namespace serves OpenAI's Responses and Conversations. A fault in a request is a
// RequestError.
namespace tandem::api::responses {

// Tells whether the text could be one of our ids, and so is safe as a key.
bool is_id(std::string_view text);

// Returns an item as it is stored and listed: with a type and an id, and with a message's content
// as parts.
history::Item stored_item(const Field& item);

std::string_view item_type(const Field& item);

// Returns the item, or wraps it in a message if it is a bare text or content part.
Field as_item(const Field& given);

}  // namespace tandem::api::responses
