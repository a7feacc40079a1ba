#pragma once

#include <span>

#include "api/field.h"
#include "http/form.h"

namespace tandem::api {

// Returns the value of a part that is no file. A form has only text, so the parts that `scalars`
// names are parsed as JSON. `files` names those that may be large, as "'image' and 'mask'".
jinja::Value form_value(const http::FormPart& part, std::span<const std::string_view> scalars,
                        std::string_view files);

}  // namespace tandem::api
