#pragma once

#include "text/jinja/value.h"

namespace tandem {

// Prepares the variable "tools" for Kimi's templates, as its tokenizer's Python code does. It sorts
// every key, and declares the functions as TypeScript in "tools_ts_str", which K2.5 and later read.
// That variable is left out if it could not show every parameter, and the templates then show JSON.
void declare_kimi_tools(jinja::Dict& variables);

}  // namespace tandem
