#include "api/generation/choice_assembler.h"

#include "api/generation/echo.h"
#include "base/utf8.h"

namespace tandem::api {

ChoiceAssembler::ChoiceAssembler(GenerationSpec spec, const Tokenizer& tokenizer)
    : spec_(std::move(spec)),
      tokenizer_(&tokenizer),
      running_(spec_.prompts.size() * spec_.choices) {
  states_.reserve(running_);
  while (states_.size() < running_) states_.push_back({ChoiceDecoder(tokenizer, spec_.text)});
  for (const Prompt& prompt : spec_.prompts) outcome_.prompt_tokens += std::ssize(prompt.tokens);
}

void ChoiceAssembler::advance(Generation& generation, const Listener& listen,
                              const std::function<void(const PromptProgress&)>& note_progress) {
  for (auto& [index, content] : generation.take()) {
    if (const auto* progress = std::get_if<PromptProgress>(&content)) {
      if (index == 0) note_progress(*progress);
      continue;
    }
    ChoiceDecoder& answer = states_.at(index).answer;
    const auto* summary = std::get_if<GenerationSummary>(&content);
    if (summary != nullptr) account(index, *summary);
    if (answer.finished()) continue;

    const auto* scores = std::get_if<ScoredPrompt>(&content);
    if (!states_[index].opened) open(index, scores, listen);
    if (scores != nullptr) continue;

    if (summary == nullptr && answer.reasons()) ++outcome_.reasoning_tokens;
    ChoiceDelta delta = summary != nullptr
                            ? answer.finish(summary->finish_reason)
                            : answer.push(std::get<GeneratedToken>(std::move(content)));
    if (summary == nullptr && answer.met_stop_string()) generation.stop(index);
    outcome_.output_tokens += std::ssize(delta.tokens);
    if (delta.finish) outcome_.finish_reason = finish_reason_name(*delta.finish);
    listen(index, std::move(delta));
  }
}

void ChoiceAssembler::open(int index, const ScoredPrompt* scores, const Listener& listen) {
  ChoiceDelta delta = spec_.echo ? echo(prompt(index), scores, *tokenizer_) : ChoiceDelta();
  delta.opens = true;
  states_[index].opened = true;
  states_[index].answer.skip_characters(utf8::count(delta.text));
  listen(index, std::move(delta));
}

void ChoiceAssembler::account(int index, const GenerationSummary& summary) {
  const FinishReason reason = summary.finish_reason;
  // A failure among the tokens after a stop string does not affect the answer.
  if (!states_[index].answer.finished()) {
    summary.check();
    if (reason == FinishReason::cancelled) {
      fail("The server cancelled the request before it was finished. Send it again.");
    }
  }
  if (index % spec_.choices == 0) outcome_.cached_tokens += summary.cached_tokens;
  --running_;
}

}  // namespace tandem::api
