#pragma once

#include <compare>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/grammar/interned.h"

namespace tandem::grammar {

// Follows a grammar byte by byte. It computes each transition the first time that it is taken, and
// caches it. All callers of a rule at one position share that call, as in Earley's parser, so
// alternatives that start alike do not multiply with depth.
class Recognizer {
 public:
  using State = int32_t;
  static constexpr State kDead = 0;

  struct Traits {
    bool accepts = false;
    bool reasons = false;
    Grammar::Unique opens = Grammar::Unique::no;
    int ways = 0;           // How many bytes may follow: 0, 1, or 2 for more than one.
    uint8_t only_byte = 0;  // It is valid only if `ways` is 1.
  };

  // `grammar` must outlive this.
  explicit Recognizer(const Grammar& grammar);

  // `skips_space` lets one space pass first.
  State start(Node node, bool skips_space = false);

  State after(State state, uint8_t byte) {
    const size_t slot = static_cast<size_t>(state) * grammar_->classes + grammar_->class_of[byte];
    if (next_[slot] == kUnknown) {
      const State next = work_out(state, byte);
      next_[slot] = next;
    }
    return next_[slot];
  }
  State after(State state, std::string_view bytes);

  [[nodiscard]] Traits traits(State state) const { return traits_[state]; }

  [[nodiscard]] size_t bytes() const;
  // Forgets all but one state, and returns its new number.
  State keep_only(State state);

 private:
  // A node, and where to continue when its rule ends. `callers` numbers a list of items, or is
  // kNoCaller.
  struct Item {
    Node node;
    int32_t callers;
    int32_t count = 0;

    auto operator<=>(const Item&) const = default;
  };
  static constexpr int32_t kNoCaller = -1;
  static constexpr State kUnknown = -1;
  // These stand in place of a node, to flag a state.
  static constexpr Node kAccepts = -1;
  static constexpr Node kReasons = -2;
  static constexpr Node kOpensUnique = -3;  // Its count is the Grammar::Unique.
  static constexpr Node kSkipsSpace = -4;

  State work_out(State state, uint8_t byte);
  std::vector<Item> closure(std::vector<Item> open);
  State number(const std::vector<Item>& items);

  const Grammar* grammar_;
  Interned<Item> callers_;
  Interned<Item> states_;  // Each is its flags, and the sorted items that can read a byte.
  std::vector<Traits> traits_;
  std::vector<State> next_;  // The transition table, by state and class of bytes.
};

}  // namespace tandem::grammar
