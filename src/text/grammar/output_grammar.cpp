#include "text/grammar/output_grammar.h"

#include <algorithm>

#include "text/grammar/json/schema_rule.h"
#include "text/grammar/pattern.h"

namespace tandem::grammar {
namespace {

using jinja::Value;
using Answer = OutputSpec::Answer;
using Arguments = OutputSpec::Arguments;
using Calls = OutputSpec::Calls;

Node keep_warnings(const SchemaRule& added, std::string_view schema,
                   std::vector<std::string>& warnings) {
  for (const std::string& warning : added.warnings) {
    warnings.push_back(fmt::format("Not enforced in {}: {}", schema, warning));
  }
  return added.rule;
}

Node add_answer(Builder& builder, Node from, const OutputSpec& spec,
                std::vector<std::string>& warnings) {
  const Value& rule = spec.rule;
  if (spec.answer == Answer::json_schema) {
    const SchemaRule added = add_schema(builder, rule, {.is_strict = spec.is_strict});
    return builder.call(from, keep_warnings(added, "the schema", warnings));
  }
  const auto text_of = [](const Value& value) {
    if (!value.is(Value::Type::string)) fail<RequestError>("it must be text.");
    return std::string(value.view());
  };
  if (spec.answer == Answer::regex) return builder.pattern(from, text_of(rule));
  if (!rule.is(Value::Type::list)) fail<RequestError>("it must be a list of strings.");
  std::vector<std::string> choices;
  for (const Value& choice : rule.items()) choices.push_back(text_of(choice));
  return builder.literals(from, choices);
}

// Adds Harmony's remark to the user, which may precede a call or the answer, or be the whole
// output.
Node add_remark(Builder& builder, Node from) {
  const Term next = builder.terms.literal(harmony::kNext);
  const Node remark = builder.literal(from, "<|channel|>commentary<|message|>");
  builder.end(builder.text(remark, builder.terms.lacking(next)));
  const Node after = builder.node();
  builder.link(from, after);
  builder.link(builder.text(remark, builder.terms.until(next)), after);
  return after;
}

class CallRules {
 public:
  CallRules(Builder& builder, const OutputSpec::Tools& tools, std::vector<std::string>& warnings)
      : builder_(builder), tools_(tools), warnings_(warnings) {}

  // Harmony's single call is a message of its own, which starts at its header.
  void add_message(Node from) {
    if (tools_.calls == Calls::none) return;
    const std::string type = R"(( ?<\|constrain\|>json| json)?<\|message\|>)";
    builder_.end(functions(from, "<|channel|>commentary to=functions.", "", type));
    builder_.end(functions(from, " to=functions.", "<|channel|>commentary", type));
  }

  // `prose` allows text, which calls may follow.
  void add(Node from, bool prose) {
    Terms& terms = builder_.terms;
    std::vector<Term> starts;
    for (const std::string_view start : call_starts(tools_.format)) {
      starts.push_back(terms.literal(start));
    }
    const Term start = terms.either(starts);
    const bool is_llama = tools_.format == ToolFormat::llama3;
    const Term blank = terms.repeat(terms.character(CharSet::of(U" \t\r\n")), 0, kUnbounded);
    if (prose) {
      builder_.end(builder_.text(
          from, is_llama ? terms.other_than(terms.then(blank, terms.starting_with(start)))
                         : terms.lacking(start)));
    }
    if (tools_.calls == Calls::none) return;
    if (is_llama) {
      const Node call = builder_.pattern(from, R"((<\|python_tag\|>)?\{("type": "function", )?)");
      builder_.end(builder_.literal(functions(call, R"("name": ")", R"(", "parameters": )"), "}"));
    } else {
      add_calls(builder_.text(from, prose ? terms.until(start) : start));
    }
  }

 private:
  // `from` is just after the marker that starts the first call.
  void add_calls(Node from) {
    const auto more = [&](Node after, std::string_view between, Node next) {
      if (tools_.parallel) builder_.link(builder_.literal(after, between), next);
    };
    if (tools_.format == ToolFormat::mistral) {
      const Node item = builder_.pattern(from, R"( ?\[)");
      const Node call = builder_.pattern(functions(item, R"({"name": ")", R"(", "arguments": )"),
                                         R"((, "id": "\w{9}")?\})");
      more(call, ", ", item);
      builder_.end(builder_.literal(call, "]"));
    } else if (tools_.format == ToolFormat::harmony) {
      add_message(from);
    } else if (tools_.format == ToolFormat::gemma) {
      const Node call = builder_.literal(functions(from, gemma::kName, ""), gemma::kCallEnd);
      more(call, gemma::kCall, from);
      builder_.end(call);
    } else if (tools_.format == ToolFormat::mistral_named) {
      const Node call = functions(from, "", "", R"((\[CALL_ID\]\w{9})?\[ARGS\])");
      more(call, kToolCalls, from);
      builder_.end(call);
    } else {
      const Node inside =
          tools_.format == ToolFormat::qwen_xml
              ? functions(from, "\n<function=", ">\n")
              : builder_.literal(functions(from, "\n{\"name\": \"", R"(", "arguments": )"), "}");
      const Node call = builder_.literal(inside, "\n</tool_call>");
      more(call, "\n<tool_call>", from);
      builder_.end(tools_.parallel ? builder_.pattern(call, R"(\n?)") : call);
    }
  }

  // Matches `before`, any function's name, `after`, `pattern`, and then that function's arguments.
  Node functions(Node from, std::string_view before, const std::string& after,
                 std::string_view pattern = "") {
    const Node names = builder_.literal(from, before);
    const Node done = builder_.node();
    for (const OutputSpec::Function& function : tools_.functions) {
      const Node named = builder_.pattern(builder_.literal(names, function.name + after), pattern);
      const auto [rule, is_new] = rules_.try_emplace(&function);
      if (is_new) rule->second = arguments(function);
      builder_.link(builder_.call(named, rule->second), done);
    }
    return done;
  }

  SchemaRule by_schema(const Value& schema, bool is_strict) {
    const bool is_xml = tools_.format == ToolFormat::qwen_xml;
    // Harmony's models write JSON with spaces or without.
    const auto layout = tools_.format == ToolFormat::gemma     ? JsonRules::Layout::gemma
                        : tools_.format == ToolFormat::harmony ? JsonRules::Layout::free
                                                               : JsonRules::Layout::fixed;
    const auto form = is_xml ? JsonRules::Form::xml_arguments : JsonRules::Form::json;
    return add_schema(builder_, schema, {is_strict, layout, form, types::kObject});
  }

  Node arguments(const OutputSpec::Function& function) {
    if (function.arguments == Arguments::any) {
      if (!any_) any_ = by_schema(Value(true), true).rule;
      return *any_;
    }
    const std::string name = fmt::format("schema of the tool '{}'", function.name);
    try {
      const bool is_strict = function.arguments == Arguments::strict;
      return keep_warnings(by_schema(function.parameters, is_strict), "the " + name, warnings_);
    } catch (const RequestError& error) {
      fail<ToolError>("The {} cannot be used: {}", name, error.what());
    }
  }

  Builder& builder_;
  const OutputSpec::Tools& tools_;
  std::vector<std::string>& warnings_;
  std::map<const OutputSpec::Function*, Node> rules_;
  std::optional<Node> any_;
};

}  // namespace

OutputGrammar::OutputGrammar(const OutputSpec& spec) try {
  Budget budget;
  Builder builder(budget);
  const bool has_headers = spec.reasoning && spec.reasoning->start == harmony::kAnalysis;
  const Node body = builder.node();
  if (!spec.reasoning || !spec.reasoning->begun) builder.link(Grammar::kRoot, body);
  if (const auto& reasoning = spec.reasoning) {
    const auto breaks = [&](Node from, std::string_view pattern) {
      return has_headers ? from : builder.pattern(from, pattern);
    };
    const Node inside = reasoning->begun
                            ? Grammar::kRoot
                            : builder.literal(breaks(Grammar::kRoot, R"(\n?)"), reasoning->start);
    const Node ended =
        builder.reasoning(inside, builder.terms.until(builder.terms.literal(reasoning->end)));
    cutoff = builder.node();
    cutoff_text = has_headers ? reasoning->end : "\n" + reasoning->end + "\n\n";
    builder.link(builder.literal(cutoff, cutoff_text), body);
    // The parser drops up to two line breaks, and a pattern or a choice may start with a third.
    const bool is_exact = spec.answer == Answer::regex || spec.answer == Answer::choice;
    builder.link(breaks(ended, is_exact ? R"(\n\n)" : R"(\n{0,2})"), body);
  }

  const bool must_call = spec.tools && spec.tools->calls == Calls::required;
  const bool prose = spec.answer == Answer::text && !must_call;
  const Node header = has_headers && prose ? add_remark(builder, body) : body;
  const Node answer = has_headers ? builder.literal(header, harmony::kFinal) : body;
  if (spec.answer != Answer::text && !must_call)
    builder.end(add_answer(builder, answer, spec, warnings));
  if (has_headers) {
    if (prose)
      builder.end(
          builder.text(answer, builder.terms.lacking(builder.terms.literal(harmony::kNext))));
    if (spec.tools) CallRules(builder, *spec.tools, warnings).add_message(header);
  } else if (spec.tools) {
    CallRules(builder, *spec.tools, warnings).add(body, prose);
  } else if (prose) {
    builder.end(builder.text(body, Terms::kAnyText));
  }
  grammar = std::move(builder).finish();
} catch (const ToolError&) {
  throw;
} catch (const RequestError& error) {
  constexpr std::array kNames{"", "schema", "regular expression", "list of choices"};
  if (spec.answer == Answer::text)
    fail<ToolError>("The list of tools cannot be used: {}", error.what());
  fail<RequestError>("The {} cannot be used: {}", kNames[static_cast<size_t>(spec.answer)],
                     error.what());
}

}  // namespace tandem::grammar
