#include "text/tokenizer/deepseek_template.h"

namespace tandem {
namespace {

// The prompt opens the assistant's turn with <think> if it reasons, and with </think> if not. Only
// the turns since the user's last message keep their reasoning.
constexpr std::string_view kDeepSeekTemplate = R"jinja(
{%- set reasons = thinking if thinking is defined else enable_thinking | default(false) %}
{%- set asked = namespace(last=-1) %}
{%- for message in messages %}
  {%- if message.role == 'user' %}{% set asked.last = loop.index0 %}{% endif %}
{%- endfor %}
{%- macro opening(index) %}
  {{- '\n\n' if index > 0 and messages[index - 1].role == 'tool' else '<｜Assistant｜>' }}
  {{- '<think>' if reasons and index > asked.last else '</think>' }}
{%- endmacro %}
{%- macro invocation(name, arguments) %}
  {{- '<｜DSML｜invoke name="' + name + '">\n' }}
  {%- for key, value in arguments.items() %}
    {{- '' if loop.first else '\n' }}
    {{- '<｜DSML｜parameter name="' + key + '" string="' }}
    {{- 'true">' + value if value is string else 'false">' + value | tojson }}
    {{- '</｜DSML｜parameter>' }}
  {%- endfor %}
  {{- '\n</｜DSML｜invoke>\n' }}
{%- endmacro %}
{{- '<｜begin▁of▁sentence｜>' }}
{{- messages | selectattr('role', 'equalto', 'system') | map(attribute='content') | join('\n\n') }}
{%- if tools %}
  {{- '\n\n## Tools\n\nTo call functions, end your reply with a block of this form, which has one ' }}
  {{- 'invoke element for each call:\n<｜DSML｜function_calls>\n' }}
  {{- invocation('$FUNCTION_NAME', {'$TEXT_PARAMETER': 'some text', '$OTHER_PARAMETER': [1, 2]}) }}
  {{- '</｜DSML｜function_calls>\n\nWith string="true", write the text itself, and neither quote ' }}
  {{- 'nor escape it. Any other value is JSON, and has string="false".\n\nThe results come back ' }}
  {{- 'in <function_results>. If you are thinking, think about them before you go on.\n\n' }}
  {{- 'These are the functions, each with the JSON Schema of its parameters:\n<functions>\n' }}
  {%- for tool in tools %}{{ tool.function | tojson + '\n' }}{% endfor %}
  {{- '</functions>\n' }}
{%- endif %}
{%- for message in messages %}
  {%- if message.role == 'user' %}
    {{- '<｜User｜>' + message.content }}
  {%- elif message.role == 'assistant' %}
    {{- opening(loop.index0) }}
    {%- if reasons and loop.index0 > asked.last %}
      {{- (message.reasoning_content or '') + '</think>' }}
    {%- endif %}
    {{- message.content or '' }}
    {%- if message.tool_calls %}
      {{- '\n\n<｜DSML｜function_calls>\n' }}
      {%- for call in message.tool_calls %}
        {{- invocation(call.function.name, call.function.arguments) }}
      {%- endfor %}
      {{- '</｜DSML｜function_calls>' }}
    {%- endif %}
    {{- '<｜end▁of▁sentence｜>' }}
  {%- elif message.role == 'tool' %}
    {{- '\n\n<function_results>' if loop.first or loop.previtem.role != 'tool' else '' }}
    {{- '\n<result>' + message.content + '</result>' }}
    {{- '\n</function_results>' if loop.last or loop.nextitem.role != 'tool' else '' }}
  {%- elif message.role != 'system' %}
    {{- raise_exception('A role must be system, user, assistant or tool.') }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ opening(messages | length) }}{% endif %})jinja";

}  // namespace

void add_deepseek_template(TokenizerParts& parts) {
  if (parts.added.find("｜DSML｜") != nullptr)
    parts.chat_templates.try_emplace("default", kDeepSeekTemplate);
}

}  // namespace tandem
