#include "api/answers.h"

#include "api/echo.h"
#include "base/utf8.h"

namespace tandem::api {

Answers::Answers(Job job, const Tokenizer& tokenizer)
    : job_(std::move(job)), tokenizer_(&tokenizer), running_(job_.prompts.size() * job_.choices) {
  states_.reserve(running_);
  while (states_.size() < running_) states_.push_back({Answer(tokenizer, job_.text)});
  for (const Prompt& prompt : job_.prompts) outcome_.prompt_tokens += std::ssize(prompt.tokens);
}

void Answers::advance(Generation& generation, const Listener& listen) {
  for (auto& [index, content] : generation.take()) {
    Answer& answer = states_.at(index).answer;
    const auto* summary = std::get_if<GenerationSummary>(&content);
    if (summary != nullptr) account(index, *summary);
    if (answer.finished()) continue;

    const auto* scores = std::get_if<ScoredPrompt>(&content);
    if (!states_[index].opened) open(index, scores, listen);
    if (scores != nullptr) continue;

    if (summary == nullptr && answer.reasons()) ++outcome_.reasoning_tokens;
    Piece piece = summary != nullptr ? answer.finish(summary->finish_reason)
                                     : answer.push(std::get<GeneratedToken>(std::move(content)));
    if (summary == nullptr && answer.met_stop_string()) generation.stop(index);
    outcome_.output_tokens += std::ssize(piece.tokens);
    if (piece.finish) outcome_.finish_reason = finish_reason_name(*piece.finish);
    listen(index, std::move(piece));
  }
}

void Answers::open(int index, const ScoredPrompt* scores, const Listener& listen) {
  Piece piece = job_.echo ? echo(prompt(index), scores, *tokenizer_) : Piece();
  piece.opens = true;
  states_[index].opened = true;
  states_[index].answer.skip_characters(utf8::count(piece.text));
  listen(index, std::move(piece));
}

void Answers::account(int index, const GenerationSummary& summary) {
  const FinishReason reason = summary.finish_reason;
  // What befalls the tokens beyond a stop string is no part of the answer.
  if (!states_[index].answer.finished()) {
    summary.check();
    if (reason == FinishReason::cancelled) {
      fail("The server cancelled the request before it was finished. Send it again.");
    }
  }
  if (index % job_.choices == 0) outcome_.cached_tokens += summary.cached_tokens;
  --running_;
}

}  // namespace tandem::api
