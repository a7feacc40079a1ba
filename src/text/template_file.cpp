#include "text/template_file.h"

#include <map>

#include "base/error.h"
#include "base/files.h"
#include "json/value.h"
#include "text/jinja/json_input.h"
#include "text/jinja/template.h"

namespace tandem {
namespace {

// Jinja's tags start with a brace too, but never with a brace and a quote.
bool starts_json_object(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos || text[first] != '{') return false;
  const size_t second = text.find_first_not_of(kSpace, first + 1);
  return second != std::string_view::npos && text[second] == '"';
}

// transformers takes "tool_use" for a request with tools, and otherwise "default".
std::string join_named_templates(const JsonValue& list) {
  std::map<std::string, std::string> sources;
  for (const JsonValue& entry : list.items()) {
    std::string source = entry["template"].string().value_or("");
    if (source.ends_with('\n')) source.pop_back();  // Jinja drops it only at a template's end.
    sources[entry["name"].string().value_or("")] = std::move(source);
  }
  if (!sources.contains("default")) list.expect("a list with a template named \"default\"");
  if (!sources.contains("tool_use")) return sources["default"] + "\n";
  return "{% if tools is defined and tools is not none %}\n" + sources["tool_use"] +
         "{% else %}\n" + sources["default"] + "{% endif %}";
}

}  // namespace

std::string read_template_file(const std::filesystem::path& file) {
  std::string text = read_text_file(file, kMaxJsonBytes);
  // A template that writes JSON may itself start like JSON.
  const bool is_json =
      file.extension() == ".json" ||
      (starts_json_object(text) && text.find("\"chat_template\"") != std::string::npos);
  if (!is_json) return text;
  const JsonValue member = JsonValue::parse(text, file.string(), "Correct it.")["chat_template"];
  if (!member.is_set()) {
    fail("{} has no 'chat_template'. Give a file that has, or a Jinja template.", file.string());
  }
  return member.is_array() ? join_named_templates(member) : *member.string();
}

void require_reads_messages(std::string_view source, const std::string& name) {
  const jinja::Template program(source, name);
  const auto render = [&](std::string_view content) {
    const std::string variables = fmt::format(
        R"({{"messages": [{{"role": "user", "content": {}}}], "add_generation_prompt": true, )"
        R"("bos_token": "", "eos_token": "", "tools": null}})",
        content);
    return std::string(program.render(jinja::parse_variables(variables, "The probe")).view());
  };
  try {
    if (render(R"("one")") != render(R"("another")")) return;
    // Some templates read only content that is a list of parts.
    if (render(R"([{"type": "text", "text": "one"}])") !=
        render(R"([{"type": "text", "text": "another"}])")) {
      return;
    }
  } catch (const RequestError&) {
    return;  // It will fail on requests too, with its own message.
  }
  fail(
      "{} never writes the text of 'messages', so the model would not see it. Give --chat-template "
      "a Jinja chat template.",
      name);
}

}  // namespace tandem
