#pragma once

#include <string>
#include <string_view>

#include "api/field.h"
#include "history/history.h"

// OpenAI's Responses and Conversations. A fault in a request is a RequestError.
namespace tandem::api::responses {

// Whether it could be one of ours, and so is safe as a key.
bool is_id(std::string_view text);

// An item as it is kept and listed: with a type and an id, and a message's content as parts.
history::Item stored_item(const Field& item);

std::string_view item_type(const Field& item);

// The item, or a message that has it, if it is a text or a part of one with no message around it.
Field as_item(const Field& given);

}  // namespace tandem::api::responses
