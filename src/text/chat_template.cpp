#include "text/chat_template.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "text/conversation.h"
#include "text/jinja/json_input.h"
#include "text/template_file.h"
#include "text/tool_formats/tool_format.h"

namespace tandem {
namespace {

using jinja::Dict;
using jinja::Value;

constexpr jinja::Limits kProbeLimits{.steps = 100'000};

// Returns the request's variables, merged over the defaults that transformers gives a template.
Value complete_variables(const Dict& request, const Tokenizer& tokenizer, const Value& no_content,
                         const Value& no_tools, const ContentParts& parts) {
  Dict variables;
  for (const auto& [name, text] : tokenizer.named_tokens()) {
    if (utf8::find_invalid(text) == std::string::npos) {
      variables.set(Value::text(name), Value::text(text));
    }
  }
  variables.set(Value::text("tools"), no_tools);
  variables.set(Value::text("documents"), Value::none());
  variables.set(Value::text("add_generation_prompt"), true);
  for (const auto& [key, value] : request.entries()) variables.set(key, value);
  variables.set(Value::text("messages"),
                with_parts(prepare_messages(request.find("messages"), no_content), parts));
  return Value(std::move(variables));
}

// Returns an empty string if the template fails.
std::string try_render(const jinja::Template& program, const Tokenizer& tokenizer,
                       std::string_view request, const Value& no_content, const Value& no_tools,
                       bool in_parts = false) {
  try {
    const Value given = jinja::parse_variables(request, "The probe");
    const Value variables =
        complete_variables(given.dict(), tokenizer, no_content, no_tools, {"", in_parts});
    return std::string(program.render(variables, kProbeLimits).view());
  } catch (const RequestError&) {
    return "";
  }
}

// DeepSeek's first templates mark the start of only the first turn of calls, and so garble an
// agent's history.
bool marks_later_calls(const jinja::Template& program, const Tokenizer& tokenizer,
                       const ToolFormat& format, const Value& no_content) {
  constexpr std::string_view kStep = R"(
      {"role": "assistant", "tool_calls": [{"id": "123456789", "type": "function",
        "function": {"name": "probed_tool", "arguments": "{}"}}]},
      {"role": "tool", "tool_call_id": "123456789", "content": "!"})";
  constexpr std::string_view kTool = R"({"type": "function",
      "function": {"name": "probed_tool", "description": "", "parameters": {}}})";
  const std::string request = fmt::format(
      R"({{"tools": [{1}], "messages": [{{"role": "user", "content": "Zq"}}, {0}, {0}]}})", kStep,
      kTool);
  const std::string prompt = try_render(program, tokenizer, request, no_content, Value::none());
  const std::string_view start = format.starts.front();
  const size_t first = prompt.find(start, prompt.find("Zq"));
  return first != std::string::npos && first != prompt.rfind(start);
}

// Many templates scan the whole conversation for each message, so the step limit grows
// quadratically.
jinja::Limits limits_for(const Value& variables) {
  constexpr size_t kStepsPerPair = 16;
  constexpr size_t kMostMessages = 4096;  // Further messages do not raise the limit.
  const Value* messages =
      variables.is(Value::Type::dict) ? variables.dict().find("messages") : nullptr;
  jinja::Limits limits;
  if (messages != nullptr && messages->is(Value::Type::list)) {
    const size_t count = std::min(messages->items().size(), kMostMessages);
    limits.steps += kStepsPerPair * count * count;
  }
  return limits;
}

}  // namespace

std::optional<ChatTemplate> ChatTemplate::of_model(
    const std::shared_ptr<const Tokenizer>& tokenizer, std::string_view model) {
  const auto& sources = tokenizer->chat_templates();
  const auto source = sources.find("default");
  if (source == sources.end()) return std::nullopt;
  const std::string name = fmt::format("The chat template of {}", model);
  if (source->second.empty())
    fail("{} is empty. Download it again, or use --chat-template or --raw.", name);
  require_reads_messages(source->second, name);
  ChatTemplate result(source->second, name, tokenizer);
  if (const auto tool_use = sources.find("tool_use"); tool_use != sources.end()) {
    result.tool_use_ =
        result.compile(tool_use->second, fmt::format("The tool_use template of {}", model));
    result.probe_traits();
  }
  return result;
}

ChatTemplate ChatTemplate::from_file(const std::filesystem::path& file,
                                     std::shared_ptr<const Tokenizer> tokenizer) {
  return {read_source(file), file.string(), std::move(tokenizer)};
}

std::string ChatTemplate::read_source(const std::filesystem::path& file) {
  std::string source = read_template_file(file);
  if (source.find_first_not_of(" \t\n") == std::string::npos) {
    fail("{} is empty. Give a file that holds a Jinja template.", file.string());
  }
  require_reads_messages(source, file.string());
  return source;
}

ChatTemplate::ChatTemplate(std::string_view source, std::string name,
                           std::shared_ptr<const Tokenizer> tokenizer)
    : tokenizer_(std::move(tokenizer)),
      source_(source),
      default_(compile(source, std::move(name))) {
  probe_traits();
}

ChatTemplate::Variant ChatTemplate::compile(std::string_view source, std::string name) {
  const jinja::Template program(source, std::move(name));
  for (const TokenId id : tokenizer_->markers(source)) markers_.push_back(id);
  std::sort(markers_.begin(), markers_.end());
  markup_.learn(source);

  const auto renders = [&](const Value& no_tools) {
    constexpr std::string_view kGreeting = R"({"messages": [{"role": "user", "content": "?"}]})";
    return !try_render(program, *tokenizer_, kGreeting, Value::text(""), no_tools).empty();
  };
  const bool wants_list = !renders(Value::none()) && renders(Value(std::vector<Value>()));
  const auto shows_call = [&](const Value& no_content) {
    constexpr std::string_view kCall = R"({"messages": [
        {"role": "user", "content": "?"},
        {"role": "assistant", "tool_calls": [{"id": "123456789", "type": "function",
          "function": {"name": "probed_tool", "arguments": "{}"}}]}]})";
    return try_render(program, *tokenizer_, kCall, no_content, Value::none()).find("probed_tool") !=
           std::string::npos;
  };
  // Given null content, most templates fail or print "None". Given "", a few leave the calls out.
  const bool wants_null = !shows_call(Value::text("")) && shows_call(Value::none());
  if (markup_.tools->describe_tools != nullptr &&
      !marks_later_calls(program, *tokenizer_, *markup_.tools,
                         wants_null ? Value::none() : Value::text(""))) {
    markup_.tools = Markup().tools;
    markup_.template_has_tools = false;
  }
  const auto shows_text = [&](bool in_parts) {
    constexpr std::string_view kWord = R"({"messages": [{"role": "user", "content": "Zq"}]})";
    const Value no_tools = wants_list ? Value(std::vector<Value>()) : Value::none();
    return try_render(program, *tokenizer_, kWord, Value::text(""), no_tools, in_parts)
               .find("Zq") != std::string::npos;
  };
  return {program, wants_null, wants_list, !shows_text(false) && shows_text(true)};
}

void ChatTemplate::probe_traits() {
  const auto try_it = [this](const Value& variables) {
    return std::string(render(variables, kProbeLimits, "").view());
  };
  traits_ = TemplateTraits::probe(try_it, false);
  traits_with_tools_ = TemplateTraits::probe(try_it, true);
}

std::vector<TokenId> ChatTemplate::encode(std::span<const ChatMessage> messages) const {
  return encode_rendered(render(messages, ""));
}

MarkedText ChatTemplate::render(std::span<const ChatMessage> messages,
                                std::string_view image_mark) const {
  std::vector<ChatMessage> turns(messages.begin(), messages.end());
  if (!traits_.takes_system && turns.size() > 1 && turns[0].role == "system") {
    turns[1].content.insert(0, turns[0].content + "\n\n");
    turns.erase(turns.begin());
  }
  std::vector<Value> list;
  ImageMarks marks{image_mark};
  for (const auto& [role, content, images] : turns) {
    utf8::require_valid(role, "A message's role");
    utf8::require_valid(content, "The message");
    Dict message;
    message.set(Value::text("role"), Value::text(role, Origin::request));
    MarkedText text;
    for (int i = 0; i < images; ++i, ++marks.count) text.append(image_mark, Origin::trusted);
    text.append(content, Origin::request);
    message.set(Value::text("content"), Value(std::move(text)));
    list.emplace_back(std::move(message));
  }
  Dict variables;
  variables.set(Value::text("messages"), Value(std::move(list)));
  return render(Value(std::move(variables)), marks);
}

std::vector<TokenId> ChatTemplate::encode(const nlohmann::ordered_json& variables) const {
  return encode_rendered(render(jinja::from_request(variables)));
}

MarkedText ChatTemplate::render(const Value& variables, const ImageMarks& images) const {
  const jinja::Limits limits = limits_for(variables);
  try {
    MarkedText prompt = render(variables, limits, images.count > 0 ? images.mark : "");
    if (images.count == 0 || prompt.find_trusted(images.mark).size() == images.count) return prompt;
  } catch (const RequestError&) {
    if (images.count == 0) throw;
  }
  // A template that knows no image parts still passes the marks on as text.
  return render(variables, limits, "");
}

MarkedText ChatTemplate::render(const Value& variables, const jinja::Limits& limits,
                                std::string_view image_mark) const {
  if (!variables.is(Value::Type::dict)) {
    fail<RequestError>(R"(A chat template's variables must be an object with "messages".)");
  }
  const Value* tools = variables.dict().find("tools");
  const bool has_tools = tools != nullptr && !tools->is(Value::Type::none);
  const Variant& variant = has_tools && tool_use_ ? *tool_use_ : default_;
  const Value no_content = variant.wants_null_content ? Value::none() : Value::text("");
  const Value no_tools = variant.wants_tool_list ? Value(std::vector<Value>()) : Value::none();
  return with_markers_restored(
      variant.program.render(complete_variables(variables.dict(), *tokenizer_, no_content, no_tools,
                                                {image_mark, variant.wants_parts}),
                             limits));
}

std::vector<TokenId> ChatTemplate::encode_rendered(const MarkedText& prompt) const {
  return tokenizer_->encode_prompt(prompt, markers_);
}

}  // namespace tandem
