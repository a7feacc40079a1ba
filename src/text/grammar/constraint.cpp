#include "text/grammar/constraint.h"

#include <algorithm>
#include "text/tool_formats/tool_format.h"

namespace tandem::grammar {
namespace {

constexpr size_t kMostEntries = 256;

// This is a rough estimate. The spec's values take many times the size of their text.
size_t bytes_of_entry(const Constraint& constraint) {
  const Grammar& grammar = constraint.output.grammar;
  size_t bytes = grammar.states.size() * 64 + grammar.edges * 20 + constraint.source.size() * 20;
  for (const Counter& counter : grammar.counters) bytes += counter.bytes();
  return bytes;
}

}  // namespace

Constraint::Constraint(OutputSpec wanted, std::shared_ptr<const TokenTrie> vocabulary)
    : spec(std::move(wanted)), output(spec), trie(std::move(vocabulary)), source(spec.to_json()) {
  for (const TokenTrie::Special& special : trie->specials()) {
    const auto has_it = [&](std::string_view marker) {
      return !special.text.empty() && marker.find(special.text) != std::string_view::npos;
    };
    if ((spec.reasoning && (has_it(spec.reasoning->start) || has_it(spec.reasoning->end))) ||
        (spec.tools && std::ranges::any_of(spec.tools->format->markers, has_it))) {
      markers.push_back(special);
    }
  }
}

std::shared_ptr<const Constraint> ConstraintCache::find(const Digest& key) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->constraint;
}

std::shared_ptr<const Constraint> ConstraintCache::compile(const OutputSpec& spec,
                                                           const Tokenizer& tokenizer,
                                                           std::string_view scope) {
  const std::string source = spec.to_json();
  if (source.size() > kMostSourceBytes) {
    fail<RequestError>("The schemas and patterns have {} bytes, and the limit is {}. Shorten them.",
                       source.size(), kMostSourceBytes);
  }
  const Digest key = sha256({bytes_of(source), bytes_of(scope)});
  if (auto known = find(key)) return known;
  std::call_once(trie_built_, [&] { trie_ = std::make_shared<TokenTrie>(tokenizer); });
  auto constraint = std::make_shared<const Constraint>(spec, trie_);

  const std::lock_guard lock(mutex_);
  bytes_ += entries_.emplace_front(Entry{key, bytes_of_entry(*constraint), constraint}).bytes;
  for (; bytes_ > kMostBytes || entries_.size() > kMostEntries; entries_.pop_back()) {
    bytes_ -= entries_.back().bytes;
  }
  return constraint;
}

}  // namespace tandem::grammar
