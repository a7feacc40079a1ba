#include "text/tool_formats/call_grammar.h"

#include "text/grammar/output_grammar.h"
#include "text/tool_formats/tool_format.h"

namespace tandem {

void CallGrammar::add(Node from, bool prose) {
  const ToolFormat& format = *tools_.format;
  grammar::Terms& terms = builder_.terms;
  std::vector<grammar::Term> starts;
  starts.reserve(format.starts.size());
  for (const std::string_view start : format.starts) starts.push_back(terms.literal(start));
  if (format.starts.empty()) {
    for (const grammar::OutputSpec::Function& each : tools_.functions) {
      for (const std::string& start : format.whole_answer_starts(each.name))
        starts.push_back(terms.literal(start));
    }
  }
  const grammar::Term start = terms.either(starts);
  const grammar::Term blank =
      terms.repeat(terms.character(grammar::CharSet::of(U" \t\r\n")), 0, grammar::kUnbounded);
  if (prose) {
    builder_.end(
        builder_.text(from, format.is_whole_answer()
                                ? terms.other_than(terms.then(blank, terms.starting_with(start)))
                                : terms.lacking(start)));
  }
  if (tools_.calls == grammar::OutputSpec::Calls::none) return;
  add_calls(format.is_whole_answer() ? from
                                     : builder_.text(from, prose ? terms.until(start) : start));
}

void CallGrammar::add_calls(Node from) {
  if (tools_.calls != grammar::OutputSpec::Calls::none) tools_.format->add_calls(*this, from);
}

grammar::Node CallGrammar::function(Node from, std::string_view before, const std::string& after,
                                    std::string_view pattern) {
  return function(from, before, [&](const std::string& name) { return name + after; }, pattern);
}

grammar::Node CallGrammar::function(Node from, std::string_view before, const Opening& opening,
                                    std::string_view pattern) {
  const Node names = builder_.literal(from, before);
  const Node done = builder_.node();
  for (const grammar::OutputSpec::Function& each : tools_.functions) {
    const Node named = builder_.pattern(builder_.literal(names, opening(each.name)), pattern);
    const auto [rule, is_new] = rules_.try_emplace(&each);
    if (is_new) rule->second = arguments(each);
    builder_.link(builder_.call(named, rule->second), done);
  }
  return done;
}

void CallGrammar::repeat(Node call, std::string_view separator, Node next) {
  if (tools_.parallel) builder_.link(builder_.literal(call, separator), next);
}

void CallGrammar::end_tagged(Node inside, Node next) {
  const Node call = builder_.literal(inside, "\n</tool_call>");
  repeat(call, "\n<tool_call>", next);
  builder_.end(tools_.parallel ? builder_.pattern(call, R"(\n?)") : call);
}

grammar::SchemaRule CallGrammar::by_schema(const jinja::Value& schema, bool is_strict,
                                           std::string_view rules) {
  return grammar::add_schema(
      builder_, schema,
      {is_strict, tools_.format->layout, tools_.format->syntax, grammar::types::kObject, rules});
}

grammar::Node CallGrammar::arguments(const grammar::OutputSpec::Function& function) {
  using Arguments = grammar::OutputSpec::Arguments;
  if (function.arguments == Arguments::any) {
    const auto add_free = tools_.format->add_free_arguments;
    if (!any_)
      any_ = add_free != nullptr ? add_free(builder_) : by_schema(jinja::Value(true), true).rule;
    return *any_;
  }
  const std::string name = fmt::format(
      "{} of the tool '{}'", function.rules.empty() ? "schema" : "grammar", function.name);
  try {
    const bool is_strict = function.arguments == Arguments::strict;
    return by_schema(function.parameters, is_strict, function.rules)
        .report("the " + name, warnings_);
  } catch (const RequestError& error) {
    fail<grammar::ToolError>("The {} cannot be used: {}", name, error.what());
  }
}

}  // namespace tandem
