// Compiles the input as a schema, as GBNF or Lark, or else as a pattern, and walks a way through
// its grammar.

#include <cstdlib>
#include <random>

#include "base/utf8.h"
#include "support/grammars.h"

namespace {

using namespace tandem;
using grammar::Recognizer;

void walk(testing::Language& language, bool is_json, uint32_t seed) {
  constexpr size_t kMostBytes = 100;
  std::minstd_rand random(seed);
  Recognizer& recognizer = language.recognizer;
  Recognizer::State state = recognizer.start(grammar::Grammar::kRoot);
  std::string text;
  while (!recognizer.traits(state).accepts) {
    if (text.size() == kMostBytes) return;
    if (recognizer.traits(state).ways == 0) std::abort();
    auto byte = static_cast<uint8_t>(random());
    while (recognizer.after(state, byte) == Recognizer::kDead) ++byte;
    state = recognizer.after(state, byte);
    text += static_cast<char>(byte);
  }
  if (utf8::find_invalid(text) != std::string::npos) std::abort();
  if (is_json && !jinja::JsonReader("The output").read(text)) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (utf8::find_invalid(input) != std::string_view::npos) return 0;
  const bool is_json = input.starts_with('{');
  try {
    testing::Language language(is_json                  ? testing::spec_of_schema(input)
                               : input.starts_with('#') ? testing::spec_of_rules(input)
                                                        : testing::spec_of_pattern(input));
    walk(language, is_json, size);
  } catch (const RequestError&) {
    return 0;
  }
  return 0;
}
