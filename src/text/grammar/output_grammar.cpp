#include "text/grammar/output_grammar.h"

#include <algorithm>
#include <optional>

#include "text/grammar/json/schema_rule.h"
#include "text/grammar/pattern.h"
#include "text/grammar/rules/add_rules.h"
#include "text/tool_formats/call_grammar.h"
#include "text/tool_formats/tool_format.h"

namespace tandem::grammar {
namespace {

using jinja::Value;
using Answer = OutputSpec::Answer;
using Calls = OutputSpec::Calls;

Node add_answer(Builder& builder, Node from, const OutputSpec& spec,
                std::vector<std::string>& warnings) {
  const Value& rule = spec.rule;
  if (spec.answer == Answer::json_schema) {
    const SchemaRule added = add_schema(builder, rule, {.is_strict = spec.is_strict});
    return builder.call(from, added.report("the schema", warnings));
  }
  const auto text_of = [](const Value& value) {
    if (!value.is(Value::Type::string)) fail<RequestError>("it must be text.");
    return std::string(value.view());
  };
  if (spec.answer == Answer::regex) return builder.pattern(from, text_of(rule));
  if (spec.answer == Answer::rules) return add_rules(builder, from, text_of(rule));
  if (!rule.is(Value::Type::list)) fail<RequestError>("it must be a list of strings.");
  std::vector<std::string> choices;
  for (const Value& choice : rule.items()) choices.push_back(text_of(choice));
  return builder.literals(from, choices);
}

// Adds a remark to the user, which may precede a call or the answer, or be the whole output.
Node add_remark(Builder& builder, Node from, const MessageHeaders& headers) {
  const Term next = builder.terms.literal(headers.next);
  const Node remark = builder.literal(from, headers.remark);
  builder.end(builder.text(remark, builder.terms.lacking(next)));
  const Node after = builder.node();
  builder.link(from, after);
  builder.link(builder.text(remark, builder.terms.until(next)), after);
  return after;
}

// Adds the reasoning from `inside` on, and returns its end. If `calls` is given, they end it too.
Node add_reasoning(Builder& builder, Node inside, const OutputSpec& spec, CallGrammar* calls) {
  Terms& terms = builder.terms;
  const Term end = terms.literal(spec.reasoning->end);
  if (calls == nullptr) return builder.reasoning(inside, terms.until(end));
  const Term start = terms.literal(spec.tools->format->starts.front());
  calls->add_calls(builder.reasoning(inside, terms.both({terms.until(start), terms.lacking(end)})));
  return builder.reasoning(inside, terms.both({terms.until(end), terms.lacking(start)}));
}

}  // namespace

OutputGrammar::OutputGrammar(const OutputSpec& spec) try {
  Budget budget;
  Builder builder(budget);
  const MessageHeaders* headers = spec.reasoning ? headers_with(spec.reasoning->start) : nullptr;
  const bool has_headers = headers != nullptr;
  std::optional<CallGrammar> calls;
  if (spec.tools) calls.emplace(builder, *spec.tools, warnings);
  const Node body = builder.node();
  if (!spec.reasoning || !spec.reasoning->begun) builder.link(Grammar::kRoot, body);
  if (const auto& reasoning = spec.reasoning) {
    const auto breaks = [&](Node from, std::string_view pattern) {
      return has_headers ? from : builder.pattern(from, pattern);
    };
    const Node inside = reasoning->begun
                            ? Grammar::kRoot
                            : builder.literal(breaks(Grammar::kRoot, R"(\n?)"), reasoning->start);
    const bool calls_end_it =
        calls && spec.tools->calls != Calls::none && spec.tools->format->quirks.calls_end_reasoning;
    const Node ended = add_reasoning(builder, inside, spec, calls_end_it ? &*calls : nullptr);
    if (!reasoning->begun && may_stand_alone(reasoning->end))
      builder.link(builder.literal(Grammar::kRoot, reasoning->end), ended);
    cutoff = builder.node();
    cutoff_text = has_headers ? reasoning->end : "\n" + reasoning->end + "\n\n";
    builder.link(builder.literal(cutoff, cutoff_text), body);
    // The parser drops up to two line breaks, and a pattern or a choice may start with a third.
    const bool is_exact = spec.answer != Answer::text && spec.answer != Answer::json_schema;
    builder.link(breaks(ended, is_exact ? R"(\n\n)" : R"(\n{0,2})"), body);
  }

  const bool must_call = spec.tools && spec.tools->calls == Calls::required;
  const bool prose = spec.answer == Answer::text && !must_call;
  const Node header = has_headers && prose ? add_remark(builder, body, *headers) : body;
  const Node answer = has_headers ? builder.literal(header, headers->answer) : body;
  if (spec.answer != Answer::text && !must_call)
    builder.end(add_answer(builder, answer, spec, warnings));
  if (has_headers) {
    if (prose)
      builder.end(
          builder.text(answer, builder.terms.lacking(builder.terms.literal(headers->next))));
    if (calls) calls->add_calls(header);
  } else if (calls) {
    calls->add(body, prose);
  } else if (prose) {
    builder.end(builder.text(body, Terms::kAnyText));
  }
  grammar = std::move(builder).finish();
} catch (const ToolError&) {
  throw;
} catch (const RequestError& error) {
  constexpr std::array kNames{"", "schema", "regular expression", "list of choices", "grammar"};
  if (spec.answer == Answer::text)
    fail<ToolError>("The list of tools cannot be used: {}", error.what());
  fail<RequestError>("The {} cannot be used: {}", kNames[static_cast<size_t>(spec.answer)],
                     error.what());
}

}  // namespace tandem::grammar
