// Reads pairs of lines, a schema and then a text as a JSON string. For each it writes 1 if the
// schema's grammar accepts the text, and 0 if not.

#include <iostream>

#include "support/grammars.h"

int main() try {
  using namespace tandem;
  for (std::string schema, text; std::getline(std::cin, schema) && std::getline(std::cin, text);) {
    const jinja::Value document = jinja::JsonReader("The text").read(text).value();
    std::cout << testing::Language(testing::spec_of_schema(schema)).has(document.view()) << "\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
