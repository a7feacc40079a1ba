#pragma once

#include "text/tokenizer/parts.h"

namespace tandem {

// DeepSeek V3.2 has its chat format only as Python code. Gives a tokenizer of that model a template
// for it, unless it has one already, or lacks the format's tokens as the base model does.
void add_deepseek_template(TokenizerParts& parts);

}  // namespace tandem
