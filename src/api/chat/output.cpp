#include "api/chat/output.h"

#include <algorithm>

#include "api/field.h"
#include "text/tool_formats/tool_format.h"

namespace tandem::api {
namespace {

using grammar::OutputSpec;

void compile(OutputSpec output, const AnswerFormat& format, const ServedModel& model,
             GenerationSpec& spec) {
  output.answer = format.kind;
  output.rule = format.rule;
  output.is_strict = format.strict.value_or(true);
  if (!output.tools && !output.is_binding()) return;
  output.drops_first_space =
      !spec.text.decode.continuation && model.tokenizer->strips_leading_space();
  try {
    spec.constrain(output, model);
  } catch (const RequestError& error) {
    const bool of_tools =
        format.field.empty() || dynamic_cast<const grammar::ToolError*>(&error) != nullptr;
    const std::string field = of_tools ? "tools" : format.field;
    throw FieldError(fmt::format("'{}': {}", field, error.what()), field, "invalid_schema");
  }
  for (const std::string& warning : spec.constraint->output.warnings) report_ignored(warning);
}

// A marker counts only if the template wrote it, and not the client.
bool ends_with_marker(const MarkedText& prompt, std::string_view marker) {
  const size_t end = prompt.view().find_last_not_of(" \n") + 1;
  return prompt.view().substr(0, end).ends_with(marker) &&
         prompt.origin(end - marker.size(), end) == Origin::trusted;
}

std::optional<OutputSpec::Reasoning> expected_reasoning(const Chat& chat, const MarkedText& prompt,
                                                        const Markup& markup) {
  if (markup.reasoning_end.empty() || chat.continues || !chat.add_generation_prompt ||
      (!markup.tools->has_headers() && ends_with_marker(prompt, markup.reasoning_end))) {
    return std::nullopt;
  }
  // If thinking is off but the model may still reason, the template has no switch for it. A budget
  // of 0 then ends the reasoning.
  return OutputSpec::Reasoning{std::string(markup.reasoning_start),
                               std::string(markup.reasoning_end),
                               ends_with_marker(prompt, markup.reasoning_start),
                               chat.thinking.is_on() == false ? 0 : chat.thinking.most_tokens()};
}

OutputSpec::Tools expected_calls(const ToolUse& use, const Markup& markup) {
  using Arguments = OutputSpec::Arguments;
  // A model that chose to call a tool, in the format that it was trained on, writes its arguments
  // best without a constraint.
  const bool needs_help = use.calls == OutputSpec::Calls::required || !markup.template_has_tools;
  OutputSpec::Tools tools{markup.tools, use.calls, use.parallel, {}};
  for (const Tool& tool : use.tools) {
    if (!tool.allowed || use.calls == OutputSpec::Calls::none) continue;
    const Arguments how = tool.strict  ? Arguments::strict
                          : needs_help ? Arguments::best
                                       : Arguments::any;
    tools.functions.push_back({tool.name,
                               how == Arguments::any ? jinja::Value(true) : tool.parameters, how,
                               tool.input_grammar});
  }
  return tools;
}

}  // namespace

void constrain_completion(const AnswerFormat& format, const ServedModel& model,
                          GenerationSpec& spec) {
  compile({}, format, model, spec);
}

void constrain_chat(const Chat& chat, const MarkedText& prompt, const AnswerFormat& format,
                    const ServedModel& model, GenerationSpec& spec) {
  if (chat.continues && format.kind != OutputSpec::Answer::text) {
    throw FieldError(fmt::format("'{}' applies to a whole answer, but the last message starts the "
                                 "answer. Remove one of the two.",
                                 format.field),
                     format.field);
  }
  const Markup& markup = model.chat_template->markup();
  OutputSpec output;
  ParseRules rules;
  rules.calls_follow_text = format.kind == OutputSpec::Answer::text;
  std::vector<std::string_view> markers;
  output.reasoning = expected_reasoning(chat, prompt, markup);
  const bool thinks_anyway =
      markup.tools->quirks.reopens_reasoning && !markup.reasoning_end.empty() && !chat.continues;
  if (output.reasoning || thinks_anyway) {
    rules.reasoning_start = markup.reasoning_start;
    rules.reasoning_end = markup.reasoning_end;
    markers = {markup.reasoning_start, markup.reasoning_end};
    rules.reasoning_begun = output.reasoning && output.reasoning->begun;
  }
  if (!chat.tool_use.tools.empty()) output.tools = expected_calls(chat.tool_use, markup);
  if (output.tools && output.tools->calls != OutputSpec::Calls::none) {
    rules.tools = markup.tools;
    for (const Tool& tool : chat.tool_use.tools) rules.schemas[tool.name] = tool.parameters;
    std::ranges::copy(markup.tools->markers, std::back_inserter(markers));
  }
  for (const std::string_view marker : markers) {
    std::ranges::copy(model.tokenizer->encode(marker, {.add_special = false}),
                      std::back_inserter(spec.text.decode.spelled));
  }
  rules.drops_first_break =
      markup.tools->quirks.opens_with_line_break && !chat.continues && rules.calls_follow_text;
  if (!markers.empty() || rules.tools != nullptr || rules.drops_first_break)
    spec.text.parse = std::move(rules);
  compile(std::move(output), format, model, spec);
}

}  // namespace tandem::api
