#pragma once

#include <string>

#include "text/jinja/value.h"

namespace tandem::api {

// Returns an item or block of a type that tandem does not know, without the members that no model
// can read.
jinja::Value readable_value(const jinja::Value& item);
std::string readable_json(const jinja::Value& item);

}  // namespace tandem::api
