// Reads lines of {"schema": …, "strict": …, "texts": […], "draws": N}. For each it writes a line
// with the schema's "error", or with its "warnings", whether its grammar "accepts" each text, and
// up to N texts "drawn" from the grammar.

#include <iostream>
#include <nlohmann/json.hpp>

#include "support/grammars.h"

namespace {

using namespace tandem;

nlohmann::json answer(const jinja::Dict& question) {
  constexpr size_t kMostBytes = 3000;
  grammar::OutputSpec spec;
  spec.answer = grammar::OutputSpec::Answer::json_schema;
  spec.rule = *question.find("schema");
  spec.is_strict = question.find("strict")->truthy();
  testing::Language language(spec);
  nlohmann::json accepts = nlohmann::json::array();
  for (const jinja::Value& text : question.find("texts")->items())
    accepts.push_back(language.has(text.view()));
  std::vector<std::string> drawn;
  std::minstd_rand random(1);
  for (int count = 0; count < question.find("draws")->integer(); ++count) {
    if (const auto text = language.draw(random, kMostBytes)) drawn.push_back(*text);
  }
  return {{"warnings", language.warnings()}, {"accepts", accepts}, {"drawn", drawn}};
}

}  // namespace

int main() try {
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << answer(jinja::parse_variables(line, "The line").dict()) << "\n";
    } catch (const std::logic_error& error) {
      std::cout << nlohmann::json{{"bug", error.what()}} << "\n";
    } catch (const RequestError& error) {
      std::cout << nlohmann::json{{"error", error.what()}} << "\n";
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
