#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/json/schema_rule.h"
#include "text/grammar/output_spec.h"

namespace tandem {

// Builds the grammar of a request's tool calls. A ToolFormat spells the calls, with the pieces that
// this class provides.
class CallGrammar {
 public:
  using Node = grammar::Node;

  // The arguments must outlive this. Each keyword that is not enforced adds to `warnings`.
  CallGrammar(grammar::Builder& builder, const grammar::OutputSpec::Tools& tools,
              std::vector<std::string>& warnings)
      : builder_(builder), tools_(tools), warnings_(warnings) {}

  // Adds the calls at an answer's start. `prose` also allows text, which calls may follow.
  void add(Node from, bool prose);
  // Adds the calls alone, if the request allows any. `from` is as for ToolFormat::add_calls.
  void add_calls(Node from);

  [[nodiscard]] grammar::Builder& builder() const { return builder_; }
  // Matches `before`, any function's name, `after`, `pattern`, and then that function's arguments.
  Node function(Node from, std::string_view before, const std::string& after,
                std::string_view pattern = "");
  // Works like the above, but `opening` gives the text from the name on.
  using Opening = std::function<std::string(const std::string& name)>;
  Node function(Node from, std::string_view before, const Opening& opening,
                std::string_view pattern = "");
  // If parallel calls are allowed, lets `separator` lead from the end of `call` back to `next`.
  void repeat(Node call, std::string_view separator, Node next);
  // Closes `inside` with </tool_call>, and ends the output or starts another call at `next`.
  void end_tagged(Node inside, Node next);

 private:
  grammar::SchemaRule by_schema(const jinja::Value& schema, bool is_strict,
                                std::string_view rules = "");
  Node arguments(const grammar::OutputSpec::Function& function);

  grammar::Builder& builder_;
  const grammar::OutputSpec::Tools& tools_;
  std::vector<std::string>& warnings_;
  std::map<const grammar::OutputSpec::Function*, Node> rules_;
  std::optional<Node> any_;
};

}  // namespace tandem
