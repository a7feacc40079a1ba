#pragma once

#include <functional>
#include <vector>

#include "api/answer.h"
#include "api/call.h"
#include "api/job.h"

namespace tandem::api {

// Turns a generation's events into pieces of a job's answers, for a dialect to write out.
//
// Each answer yields an opening piece, then a piece for each token. Its last piece, which may have
// no token, has the finish reason. None of that depends on how the events were batched.
class Answers {
 public:
  using Listener = std::function<void(int index, Piece piece)>;

  // The tokenizer must outlive this.
  Answers(Job job, const Tokenizer& tokenizer);
  Answers(const Answers&) = delete;
  Answers& operator=(const Answers&) = delete;

  // A failed answer is thrown as an Error.
  void advance(Generation& generation, const Listener& listen);

  [[nodiscard]] bool done() const { return running_ == 0; }
  [[nodiscard]] size_t size() const { return states_.size(); }
  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] const Prompt& prompt(int index) const { return job_.prompts[index / job_.choices]; }

  // So far. Each prompt counts once, and cached tokens are known only when all is done.
  [[nodiscard]] const Outcome& outcome() const { return outcome_; }

 private:
  struct State {
    Answer answer;
    bool opened = false;
  };

  void open(int index, const ScoredPrompt* scores, const Listener& listen);
  void account(int index, const GenerationSummary& summary);

  Job job_;
  const Tokenizer* tokenizer_;
  std::vector<State> states_;
  size_t running_;
  Outcome outcome_;
};

}  // namespace tandem::api
