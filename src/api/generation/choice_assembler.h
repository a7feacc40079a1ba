#pragma once

#include <functional>
#include <vector>

#include "api/generation/call.h"
#include "api/generation/choice_decoder.h"
#include "api/generation/generation_spec.h"

namespace tandem::api {

// Turns a generation's events into the deltas of a request's choices, for a protocol to write out.
//
// Each choice yields an opening delta, then a delta for each token. Its last delta, which may have
// no token, has the finish reason. None of that depends on how the events were batched.
class ChoiceAssembler {
 public:
  using Listener = std::function<void(int index, ChoiceDelta delta)>;

  // The tokenizer must outlive this.
  ChoiceAssembler(GenerationSpec spec, const Tokenizer& tokenizer);
  ChoiceAssembler(const ChoiceAssembler&) = delete;
  ChoiceAssembler& operator=(const ChoiceAssembler&) = delete;

  // A failed answer is thrown as an Error. `note_progress` is needed if the spec reports it.
  void advance(Generation& generation, const Listener& listen,
               const std::function<void(const PromptProgress&)>& note_progress = nullptr);

  [[nodiscard]] bool done() const { return running_ == 0; }
  [[nodiscard]] size_t size() const { return states_.size(); }
  [[nodiscard]] const GenerationSpec& spec() const { return spec_; }
  [[nodiscard]] const Prompt& prompt(int index) const {
    return spec_.prompts[index / spec_.choices];
  }

  // Returns the counts so far. Each prompt counts once, and cached tokens are known only at the
  // end.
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
