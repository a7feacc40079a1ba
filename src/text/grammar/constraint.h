#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "base/hashing.h"
#include "text/grammar/output_grammar.h"
#include "text/grammar/token_trie.h"

namespace tandem::grammar {

// An output's grammar, over one vocabulary. It is immutable, so threads may share one.
struct Constraint {
  Constraint(OutputSpec wanted, std::shared_ptr<const TokenTrie> vocabulary);

  OutputSpec spec;
  OutputGrammar output;
  std::shared_ptr<const TokenTrie> trie;
  // The special tokens that the grammar reads as their text. It allows no other.
  std::vector<TokenTrie::Special> markers;
  std::string source;  // The spec, as JSON.
};

// Compiles one model's constraints, and caches the most recently used. Any thread may call it.
class ConstraintCache {
 public:
  static constexpr size_t kMostSourceBytes = size_t{1} << 20;
  static constexpr size_t kMostBytes = size_t{64} << 20;

  // An invalid spec is a RequestError. `tokenizer` must be the same each time. Only calls with the
  // same `scope` share a grammar, because a call's duration reveals whether it was cached.
  std::shared_ptr<const Constraint> compile(const OutputSpec& spec, const Tokenizer& tokenizer,
                                            std::string_view scope = "");

 private:
  struct Entry {
    Digest key;
    size_t bytes;
    std::shared_ptr<const Constraint> constraint;
  };

  std::shared_ptr<const Constraint> find(const Digest& key);

  std::once_flag trie_built_;
  std::shared_ptr<const TokenTrie> trie_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // The most recently used is first.
  size_t bytes_ = 0;
};

}  // namespace tandem::grammar
