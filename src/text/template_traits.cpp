#include "text/template_traits.h"

#include <fmt/ranges.h>

#include <optional>
#include <ranges>

#include "text/jinja/json_input.h"

namespace tandem {
namespace {

// Each word that a test conversation looks for in the prompt is "Zq" plus one character.
constexpr std::string_view kWordStart = "Zq";

std::string probe_turn(std::string_view role, char word) {
  return fmt::format(R"({{"role": "{}", "content": "Zq{}"}})", role, word);
}

constexpr std::string_view kParsedArguments = R"({"key": "ZqV"})";
constexpr std::string_view kTextArguments = R"("{\"key\": \"ZqV\"}")";

std::string probe_call(char word, std::string_view arguments) {
  return fmt::format(R"({{"id": "12345678{0}", "type": "function", )"
                     R"("function": {{"name": "Zq{0}", "arguments": {1}}}}})",
                     word, arguments);
}

std::string probe_calls(std::string_view calls, std::string_view members = "") {
  return fmt::format(R"({{"role": "assistant", {}"tool_calls": [{}]}})", members, calls);
}

std::string probe_result(char call, char word) {
  return fmt::format(R"({{"role": "tool", "tool_call_id": "12345678{}", "content": "Zq{}"}})", call,
                     word);
}

std::string probe_tools(std::string_view parameters) {
  return fmt::format(R"(, "tools": [{{"type": "function", "function": )"
                     R"({{"name": "probed", "description": "", "parameters": {}}}}}])",
                     parameters);
}

class Prober {
 public:
  Prober(const TemplateTraits::Render& render, std::string members)
      : render_(render), members_(std::move(members)) {}

  [[nodiscard]] bool shows(std::initializer_list<std::string_view> messages,
                           std::string_view more_members = "") const {
    return prompt(messages, more_members).has_value();
  }

  // Returns the prompt, if it has every word of the messages and of the other variables.
  [[nodiscard]] std::optional<std::string> prompt(std::initializer_list<std::string_view> messages,
                                                  std::string_view more_members) const {
    const std::string json = fmt::format(R"({{"messages": [{}]{}{}}})", fmt::join(messages, ", "),
                                         members_, more_members);
    try {
      std::string text = render_(jinja::parse_variables(json, "The probe"));
      for (size_t at = json.find(kWordStart); at != std::string::npos;
           at = json.find(kWordStart, at + 1)) {
        if (text.find(json.substr(at, kWordStart.size() + 1)) == std::string::npos)
          return std::nullopt;
      }
      return text;
    } catch (const RequestError&) {
      return std::nullopt;
    }
  }

 private:
  const TemplateTraits::Render& render_;
  std::string members_;
};

// A template may refuse an effort that it does not know, or take it for its highest, as GLM-5.2's
// does. Then a higher effort than that one gives another prompt.
void keep_known_efforts(const Prober& prober, std::vector<std::string_view>& efforts) {
  std::vector<std::string_view> known;
  std::optional<std::string> highest;
  bool has_lower = false;
  for (const std::string_view effort : std::views::reverse(efforts)) {
    const std::optional<std::string> prompt = prober.prompt(
        {probe_turn("user", 'U')},
        fmt::format(R"(, "enable_thinking": true, "reasoning_effort": "{}")", effort));
    if (!prompt || (has_lower && prompt == highest)) continue;
    if (!highest) highest = prompt;
    has_lower = has_lower || prompt != highest;
    known.push_back(effort);
  }
  efforts.assign(known.rbegin(), known.rend());
}

}  // namespace

TemplateTraits TemplateTraits::probe(const Render& render, bool with_tools) {
  const Prober prober(
      render, with_tools
                  ? probe_tools(R"({"type": "object", "properties": {"key": {"type": "string"}}})")
                  : "");
  const std::string system = probe_turn("system", 'S');
  const std::string user = probe_turn("user", 'U');
  const std::string next_user = probe_turn("user", 'W');
  const std::string answer = probe_turn("assistant", 'A');
  const std::string result = probe_result('1', 'R');

  TemplateTraits traits;
  // No reshaping helps a template that fails on the plainest conversation.
  if (!prober.shows({user, answer, next_user})) return traits;
  traits.takes_system = prober.shows({system, user});
  traits.takes_assistant_first = prober.shows({answer, user}) && prober.shows({answer}) &&
                                 (!traits.takes_system || prober.shows({system}));
  traits.takes_repeated_roles =
      prober.shows({user, next_user}) &&
      prober.shows({user, answer, probe_turn("assistant", 'B'), next_user});
  traits.takes_empty_answer =
      prober.shows({user, R"({"role": "assistant", "content": ""})", next_user});
  traits.shows_names = prober.shows({R"({"role": "user", "name": "ZqN", "content": "ZqU"})"});
  keep_known_efforts(prober, traits.efforts);

  traits.takes_parsed_arguments =
      prober.shows({user, probe_calls(probe_call('1', kParsedArguments)), result}) ||
      !prober.shows({user, probe_calls(probe_call('1', kTextArguments)), result});
  const std::string_view arguments =
      traits.takes_parsed_arguments ? kParsedArguments : kTextArguments;
  const std::string first_call = probe_call('1', arguments);
  const std::string call = probe_calls(first_call);
  traits.shows_calls = prober.shows({user, call, result});
  if (traits.shows_calls) {
    const std::string spoken_call = probe_calls(first_call, R"("content": "ZqT", )");
    traits.shows_system_after_result = prober.shows({system, user, call, result});
    traits.takes_assistant_first &= prober.shows({call, result, user});
    traits.takes_user_after_result = prober.shows({user, call, result, next_user});
    traits.shows_last_call = prober.shows({user, call});
    traits.takes_parallel_calls =
        prober.shows({user, probe_calls(first_call + ", " + probe_call('2', arguments)), result,
                      probe_result('2', 'Q')});
    traits.takes_cut_arguments =
        prober.shows({user, probe_calls(probe_call('1', R"("{\"ZqV")")), result});
    traits.shows_text_with_call = prober.shows({user, spoken_call, result});
    traits.keeps_text_with_call = prober.shows({user, spoken_call, result, answer, next_user});
  }
  if (with_tools) {
    const Prober plain(render, "");
    traits.lists_tools = plain.shows(
        {user}, probe_tools(R"({"type": "object", "properties": {"ZqK": {"type": "string"}}})"));
    traits.shows_whole_schema =
        plain.shows({user}, probe_tools(R"({"type": "object", "$defs": {"ZqD": {}}, "properties": )"
                                        R"({"type": {"anyOf": [{"pattern": "ZqP"}]}}})"));
    traits.takes_null_type = plain.shows(
        {user}, probe_tools(R"({"properties": {"key": {"type": ["string", "null"]}}})"));
    traits.shows_schema_without_properties =
        plain.shows({user}, probe_tools(R"({"type": "object", "anyOf": [{"pattern": "ZqP"}]})"));
  }
  return traits;
}

}  // namespace tandem
