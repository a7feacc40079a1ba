#pragma once

#include "text/jinja/value.h"

namespace tandem {

// Checks a request's messages, and puts them in the one form that templates expect:
// - content is a string: text parts are joined by newlines, and `no_content` stands in for null;
// - other null fields are dropped;
// - reasoning is present under both of the names that templates read;
// - a standard role counts as the template's own text, since some build "<|user|>" out of it.
// Anything else than a list of such messages is a RequestError.
jinja::Value prepare_messages(const jinja::Value* messages, const jinja::Value& no_content);

}  // namespace tandem
