#include "text/grammar/output_spec.h"

#include <algorithm>

#include "base/error.h"
#include "text/grammar/builder.h"
#include "text/jinja/json_input.h"
#include "text/jinja/print.h"
#include "text/tool_formats/tool_format.h"

namespace tandem::grammar {
namespace {

using jinja::Value;
using Type = Value::Type;

constexpr auto kAnswers =
    std::to_array<std::string_view>({"text", "json_schema", "regex", "choice", "rules"});
constexpr auto kCalls = std::to_array<std::string_view>({"none", "optional", "required"});
constexpr auto kArguments = std::to_array<std::string_view>({"any", "best", "strict"});

std::string json_of(const Value& value) {
  return value.is(Type::undefined) ? "null" : std::string(jinja::to_json(value, {}).view());
}

[[noreturn]] void reject(std::string_view key) {
  fail<RequestError>("The constraint's '{}' cannot be read. Use the same release on both ends.",
                     key);
}

const Value& member(const Value& object, std::string_view key, std::optional<Type> type = {}) {
  const Value* value = object.is(Type::dict) ? object.dict().find(key) : nullptr;
  if (value == nullptr || (type && !value->is(*type))) reject(key);
  return *value;
}

std::string text(const Value& object, std::string_view key) {
  return std::string(member(object, key, Type::string).view());
}

template <class Enum>
Enum named(const Value& object, std::string_view key, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, text(object, key));
  if (found == names.end()) reject(key);
  return static_cast<Enum>(found - names.begin());
}

const ToolFormat* format_named(std::string_view name) {
  const auto found = std::ranges::find(tool_formats(), name, &ToolFormat::name);
  if (found == tool_formats().end()) reject("format");
  return *found;
}

}  // namespace

bool OutputSpec::is_binding() const {
  if (answer != Answer::text || (reasoning && reasoning->budget)) return true;
  return tools &&
         (tools->calls != Calls::optional || !tools->parallel ||
          std::ranges::count(tools->functions, Arguments::strict, &Function::arguments) > 0);
}

std::string OutputSpec::to_json() const {
  const auto name = [](const auto& names, auto value) { return names[static_cast<size_t>(value)]; };
  std::string json =
      fmt::format(R"({{"version":{},"answer":"{}","rule":{},"drops_first_space":{})", kVersion,
                  name(kAnswers, answer), json_of(rule), drops_first_space);
  if (!is_strict) json += R"(,"strict":false)";
  if (reasoning) {
    json +=
        fmt::format(R"(,"reasoning":{{"start":{},"end":{},"begun":{},"budget":{}}})",
                    json_string(reasoning->start), json_string(reasoning->end), reasoning->begun,
                    reasoning->budget ? std::to_string(*reasoning->budget) : "null");
  }
  if (!tools) return json + "}";
  json += fmt::format(R"(,"tools":{{"format":"{}","calls":"{}","parallel":{},"functions":[)",
                      tools->format->name, name(kCalls, tools->calls), tools->parallel);
  for (const Function& function : tools->functions) {
    json += fmt::format(R"({}{{"name":{},"arguments":"{}","parameters":{})",
                        json.ends_with('[') ? "" : ",", json_string(function.name),
                        name(kArguments, function.arguments), json_of(function.parameters));
    if (!function.rules.empty()) json += R"(,"rules":)" + json_string(function.rules);
    json += '}';
  }
  return json + "]}}";
}

OutputSpec OutputSpec::from_json(std::string_view json) {
  const Value object = jinja::parse_variables(json, "The constraint");
  if (member(object, "version", Type::integer).integer() != kVersion) reject("version");
  OutputSpec spec;
  spec.answer = named<Answer>(object, "answer", kAnswers);
  spec.rule = member(object, "rule");
  spec.drops_first_space = member(object, "drops_first_space").truthy();
  if (const Value* given = object.dict().find("strict")) spec.is_strict = given->truthy();
  if (const Value* given = object.dict().find("reasoning")) {
    spec.reasoning = {
        text(*given, "start"), text(*given, "end"), member(*given, "begun").truthy(), {}};
    if (spec.reasoning->start.empty() || spec.reasoning->end.empty()) reject("reasoning");
    const Value& budget = member(*given, "budget");
    if (budget.is(Type::integer)) spec.reasoning->budget = static_cast<int64_t>(budget.integer());
  }
  if (const Value* given = object.dict().find("tools")) {
    spec.tools = {format_named(text(*given, "format")),
                  named<Calls>(*given, "calls", kCalls),
                  member(*given, "parallel").truthy(),
                  {}};
    for (const Value& function : member(*given, "functions", Type::list).items()) {
      spec.tools->functions.push_back({text(function, "name"), member(function, "parameters"),
                                       named<Arguments>(function, "arguments", kArguments)});
      if (function.dict().find("rules") != nullptr)
        spec.tools->functions.back().rules = text(function, "rules");
    }
  }
  return spec;
}

}  // namespace tandem::grammar
