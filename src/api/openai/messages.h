#pragma once

#include "api/chat/chat.h"
#include "api/field.h"

namespace tandem::api::openai {

// The messages of a body, and the fields that bear on its template. `reader` read the body.
Chat read_chat(Fields& body, jinja::JsonReader& reader);

}  // namespace tandem::api::openai
