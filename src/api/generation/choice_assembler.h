#pragma once

#include <functional>
#include <vector>

#include "api/generation/call.h"
#include "api/generation/choice_decoder.h"
#include "api/generation/generation_spec.h"

namespace tandem::api {

// Turns a generation's events into pieces of a job's answers, for a dialect to write out.
//
// Each answer yields an opening piece, then a piece for each token. Its last piece, which may have
// no token, has the finish reason. None of that depends on how the events were batched.
class ChoiceAssembler {
 public:
  using Listener = std::function<void(int index, ChoiceDelta delta)>;

  // The tokenizer must outlive this.
  ChoiceAssembler(GenerationSpec spec, const Tokenizer& tokenizer);
  ChoiceAssembler(const ChoiceAssembler&) = delete;
  ChoiceAssembler& operator=(const ChoiceAssembler&) = delete;

  // A failed answer is thrown as an Error.
  void advance(Generation& generation, const Listener& listen);

  [[nodiscard]] bool done() const { return running_ == 0; }
  [[nodiscard]] size_t size() const { return states_.size(); }
  [[nodiscard]] const GenerationSpec& spec() const { return spec_; }
  [[nodiscard]] const Prompt& prompt(int index) const {
    return spec_.prompts[index / spec_.choices];
  }

  // So far. Each prompt counts once, and cached tokens are known only when all is done.
  [[nodiscard]] const Outcome& outcome() const { return outcome_; }

 private:
  struct State {
    ChoiceDecoder answer;
    bool opened = false;
  };

  void open(int index, const ScoredPrompt* scores, const Listener& listen);
  void account(int index, const GenerationSummary& summary);

  GenerationSpec spec_;
  const Tokenizer* tokenizer_;
  std::vector<State> states_;
  size_t running_;
  Outcome outcome_;
};

}  // namespace tandem::api
