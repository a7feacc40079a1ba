#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "runtime/exec/batch.h"

namespace tandem {

class Engine;

// A run of one request's tokens, with what the model computed for them.
struct ServedText {
  // Adds the token at `position`, unless the text is full. `output` is its row of the last of
  // `taps`, which has only the output rows, or -1. Only a reply's token has a loss.
  void add(TokenId token, int position, int prompt_tokens, std::span<const Rows> taps, int row,
           int output);
  // Makes the text full as it is, and frees it if it has nothing to teach.
  void close();
  [[nodiscard]] bool is_worth_keeping() const;

  int most_tokens = 0;  // At most half of them are the prompt's.
  std::vector<TokenId> tokens;
  std::vector<uint8_t> loss_mask;
  std::vector<uint16_t> states;  // In bf16, as [tokens][taps][hidden size].
};

// Trains an engine's draft on what that engine serves. No call may wait.
class DraftLearner {
 public:
  virtual ~DraftLearner() = default;

  // Until this is true, the draft is not run.
  [[nodiscard]] virtual bool has_draft() const = 0;
  [[nodiscard]] virtual int most_tokens() const = 0;  // In one ServedText.
  // It may give the engine a new draft until it is called again with null. That call may wait.
  virtual void attach(Engine* engine) = 0;
  virtual void set_busy(bool is_busy) = 0;
  virtual void add(ServedText text) = 0;
  // Returns a JSON object for the console.
  [[nodiscard]] virtual std::string describe() const = 0;
};

}  // namespace tandem
