#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "api/served_model.h"
#include "engine/generator.h"
#include "text/tiny_tokenizer.h"

namespace tandem::testing {

// Writes a BOS, rejects two user turns in a row, and shows every field that it is given.
inline constexpr std::string_view kShowingTemplate =
    "{{ bos_token }}{% for m in messages %}"
    "{% if m.role == 'user' and loop.previtem is defined and loop.previtem.role == 'user' %}"
    "{{ raise_exception('Roles must alternate') }}{% endif %}"
    "<|im_start|>{{ m.role }}:"
    "{% if m.reasoning_content %}({{ m.reasoning_content }}){% endif %}"
    "{% if m.tool_call_id %}#{{ m.tool_call_id }} {% endif %}{{ m.content }}"
    "{% for c in m.tool_calls %}<tool_call>{{ c.function.name }}"
    "{{ c.function.arguments | tojson }}{% endfor %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>{% endif %}"
    "{% if enable_thinking is defined %}think={{ enable_thinking }}{% endif %}"
    "{% if reasoning_effort %} effort={{ reasoning_effort }}{% endif %}{{ note }}";

// A token of this model is a byte, or one of tiny_tokenizer.h's.
inline api::ServedModel tiny_served_model() {
  api::ServedModel model;
  model.names = {"owner/tiny", "tiny"};
  model.source = "/models/tiny";
  model.type = &api::kTextModel;
  model.context_length = 1000;
  model.tokenizer = tiny_tokenizer();
  model.chat_template.emplace(kShowingTemplate, "The template", model.tokenizer);
  return model;
}

// Yields the events that a test has queued.
class ScriptedGeneration : public Generation {
 public:
  std::vector<GenerationEvent> take() override { return std::exchange(events, {}); }
  void stop(int index) override { stopped.push_back(index); }

  void say(int index, std::string_view bytes) {
    for (const unsigned char byte : bytes) draw(index, byte);
  }
  void draw(int index, TokenId id, float logprob = -1, std::vector<Alternative> alternatives = {}) {
    events.push_back({index, GeneratedToken{id, logprob, std::move(alternatives)}});
  }
  void end(int index, FinishReason reason, int cached_tokens = 0) {
    GenerationSummary summary;
    summary.finish_reason = reason;
    summary.cached_tokens = cached_tokens;
    if (reason == FinishReason::error) summary.error = "The worker broke.";
    events.push_back({index, std::move(summary)});
  }

  std::vector<GenerationEvent> events;
  std::vector<int> stopped;
};

}  // namespace tandem::testing
