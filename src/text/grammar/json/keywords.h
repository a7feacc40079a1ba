#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "text/grammar/json/json_types.h"
#include "text/grammar/json/schema_index.h"
#include "text/grammar/pattern.h"

namespace tandem::grammar {

// Thrown for a keyword that cannot be enforced. The message names it and its place.
class KeywordError : public RequestError {
 public:
  KeywordError(const std::string& message, const jinja::Value& value, bool costly)
      : RequestError(message), keyword(&value), is_costly(costly) {}

  const jinja::Value* keyword;
  bool is_costly;  // True for kinds of keyword whose grammar can be far larger than their text.
};

// The keywords of one schema that constrain a value. Each is well formed, and has its name from
// draft 2020-12.
struct Keywords {
  using Entry = std::pair<std::string_view, const jinja::Value*>;

  const jinja::Value* source = nullptr;
  Types types = types::kAny;
  std::vector<Entry> entries;  // The value of a `$ref` is its target.
  int height = 0;  // The length of the longest chain of schemas that it applies to the same value.
  bool is_partial = false;  // True if a keyword was dropped.

  [[nodiscard]] const jinja::Value* find(std::string_view name) const;
};

// Reads a count such as `maxItems`, and clamps it, since no answer is that long.
int count_in(const jinja::Value& count);
// Returns the items of a list, or else the value alone.
std::span<const jinja::Value> one_or_many(const jinja::Value& value);

// Reads and checks the schemas within a root, each when it is first asked for.
class KeywordReader {
 public:
  // The keywords that an earlier attempt failed on. A `oneOf` that is listed once becomes an
  // `anyOf`.
  using Dropped = std::multiset<const jinja::Value*>;
  // The kinds of keyword that are read: all, those that are not costly, or just those that give a
  // value its types, properties and items.
  enum class Scope : uint8_t { all, cheap, outline };
  struct Omissions {
    Dropped dropped;
    Scope scope;
  };

  // The references must outlive this. If a keyword cannot be enforced, a strict reader throws a
  // KeywordError, and any other reader drops the keyword and adds a warning.
  KeywordReader(const jinja::Value& root, Terms& terms, bool is_strict, Omissions omissions);

  const Keywords& read(const jinja::Value& schema) { return read(schema, 0); }
  // Works like read_pattern(), but caches each pattern. The text must outlive this.
  Term pattern(std::string_view pattern, Dialects dialects, Match match = Match::anywhere);

  // Throws a KeywordError. Its message names the keyword and its place, and continues with `fault`.
  [[noreturn]] void reject(const jinja::Value& keyword, std::string_view fault) const;
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  struct Rule;

  const Keywords& read(const jinja::Value& schema, int depth);
  void add(Keywords& keywords, const Rule& rule, const jinja::Value& value, int depth);
  std::string fault_of(Keywords& owner, const Rule& rule, const jinja::Value& value, int depth);
  std::string pattern_fault(const jinja::Value& keyword, std::string_view text);
  bool can_apply(Keywords& owner, const jinja::Value& schema, int depth);
  void refuse(const jinja::Value& keyword, std::string_view fault);
  void warn(const jinja::Value& keyword, std::string_view fault);

  SchemaIndex index_;
  Terms& terms_;
  bool is_strict_;
  bool ref_stands_alone_ = false;  // Up to draft 7, keywords beside a `$ref` have no effect.
  Dropped dropped_;
  Scope scope_;
  std::map<const jinja::Value*, Keywords> read_;
  std::set<const jinja::Value*> open_;  // The schemas that are being read.
  std::map<std::tuple<std::string_view, Dialects, Match>, Term> patterns_;
  std::vector<std::string> warnings_;
};

}  // namespace tandem::grammar
