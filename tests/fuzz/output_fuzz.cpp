// Reads the input as a model's output in every tool format. How it is split changes nothing.

#include <cstdlib>

#include "base/utf8.h"
#include "text/jinja/json_input.h"
#include "text/output_parser.h"

namespace {

using namespace tandem;

MessageDelta parse(const ParseRules& rules, std::string_view output, bool by_character) {
  OutputParser parser(rules);
  MessageDelta whole;
  const auto keep = [&](const MessageDelta& piece) {
    if (utf8::find_invalid(piece.reasoning + "|" + piece.text) != std::string_view::npos)
      std::abort();
    whole.append(piece);
  };
  while (!output.empty()) {
    const size_t end = by_character ? utf8::next(output, 0) : output.size();
    MessageDelta piece;
    parser.push(output.substr(0, end), piece);
    keep(piece);
    output.remove_prefix(end);
  }
  MessageDelta last;
  parser.finish(last);
  keep(last);
  return whole;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const jinja::Value kSchema = jinja::parse_variables(
      R"({"properties":{"s":{"type":"string"},"n":{"type":"number"},"o":{"type":"object"}}})", "f");
  const std::string_view output(reinterpret_cast<const char*>(data), size);
  if (utf8::find_invalid(output) != std::string_view::npos) return 0;
  for (const ToolFormat* format : tool_formats()) {
    ParseRules rules;
    rules.reasoning_start = format->has_headers() ? format->headers->reasoning : "<think>";
    rules.reasoning_end = format->has_headers() ? format->headers->end : "</think>";
    rules.tools = format;
    rules.schemas = {{"f", kSchema}};
    if (parse(rules, output, false) != parse(rules, output, true)) std::abort();
  }
  return 0;
}
