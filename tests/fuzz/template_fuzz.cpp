// Parses the input as a template, and renders it with a fixed request.

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "base/error.h"
#include "base/utf8.h"
#include "text/jinja/json_input.h"
#include "text/jinja/template.h"

namespace {

// A character of the request that no case change, escape or arithmetic can produce.
constexpr std::string_view kTracer = "\u2603";

constexpr std::string_view kRequest = R"({
  "messages": [
    {"role": "system", "content": " \u2603 Stra\u00dfe\n\ud83d\ude42 "},
    {"role": "assistant", "content": null,
     "tool_calls": [{"function": {"name": "\u2603", "arguments": {"\u2603": [1, 2.5, true]}}}]}],
  "s": "a\u2603,%s {} b", "n": [3, 1, 2], "d": {"\u2603": "'\"", "b": 1},
  "big": 18446744073709551615, "nothing": null})";

void require(bool condition) {
  if (!condition) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tandem;
  static const jinja::Value kVariables = jinja::parse_variables(kRequest, "request");
  const std::string_view source(reinterpret_cast<const char*>(data), size);
  try {
    const MarkedText output =
        jinja::Template(source, "input")
            .render(kVariables, {.steps = 20'000, .text_bytes = 1 << 16, .memory_bytes = 1 << 22});
    require(utf8::find_invalid(output.view()) == std::string_view::npos);
    // Unless the template can spell the tracer itself, every one in the output is the request's.
    if (source.find(kTracer) != std::string_view::npos ||
        source.find("2603") != std::string_view::npos) {
      return 0;
    }
    for (size_t at = 0; (at = output.view().find(kTracer, at)) != std::string_view::npos; ++at) {
      require(output.origin(at, at + 1) == Origin::request);
    }
  } catch (const Error& error) {
    require(std::string_view(error.what()).find('\n') == std::string_view::npos);
  }
  return 0;
}
