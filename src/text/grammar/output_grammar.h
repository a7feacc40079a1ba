#pragma once

#include <string>
#include <vector>

#include "base/error.h"
#include "text/grammar/grammar.h"
#include "text/grammar/output_spec.h"

namespace tandem::grammar {

// Thrown when the fault lies with a tool, and not with the answer's format.
class ToolError : public RequestError {
 public:
  using RequestError::RequestError;
};

// A whole output: reasoning, and then an answer or calls.
struct OutputGrammar {
  // An invalid spec is a RequestError.
  explicit OutputGrammar(const OutputSpec& spec);

  Grammar grammar;
  // The node to jump to when the reasoning budget is spent, and the text that is forced from there.
  Node cutoff = Grammar::kRoot;
  std::string cutoff_text;
  std::vector<std::string> warnings;  // Each names a keyword that is not enforced.
};

}  // namespace tandem::grammar
