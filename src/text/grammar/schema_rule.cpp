#include "text/grammar/schema_rule.h"

#include <algorithm>

namespace tandem::grammar {

// Most faults show when a keyword is read, and cost no second attempt. A contradiction or a rule
// that grows too large shows only later, and the schema is then built again without its cause.
SchemaRule add_schema(Builder& builder, const jinja::Value& schema, const SchemaUse& use) {
  constexpr size_t kMostAttempts = 32;
  const Builder::Checkpoint start = builder.checkpoint();
  KeywordReader::Dropped dropped;
  std::vector<std::string> warnings;
  std::string fault = TooLarge().what();
  // The room that is kept free is for the rest of the grammar.
  while (use.is_strict || (dropped.size() < kMostAttempts && builder.budget.allows_attempt() &&
                           !builder.is_nearly_full())) {
    try {
      Schema reading(schema, builder.budget, use.is_strict, dropped);
      const Node rule = JsonRules(builder, reading, use.layout).rule(use.types, use.form);
      std::ranges::copy(reading.reader.warnings(), std::back_inserter(warnings));
      return {rule, std::move(warnings)};
    } catch (const RequestError& error) {
      if (use.is_strict) throw;
      builder.roll_back(start);
      const auto* blamed = dynamic_cast<const KeywordError*>(&error);
      if (blamed == nullptr) {
        fault = error.what();
        break;
      }
      dropped.insert(blamed->keyword);
      warnings.emplace_back(error.what());
    }
  }
  SchemaUse strict = use;
  strict.is_strict = true;
  return {add_schema(builder, jinja::Value(true), strict).rule, {"all of it at #: " + fault}};
}

}  // namespace tandem::grammar
