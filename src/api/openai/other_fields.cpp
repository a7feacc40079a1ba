#include "api/openai/other_fields.h"

#include <algorithm>
#include <array>

namespace tandem::api::openai {
namespace {

// These concern billing, storage or speed, or only qualify a field that is refused.
constexpr auto kHarmless = std::to_array<std::string_view>({
    // OpenAI
    "metadata",
    "parallel_tool_calls",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "store",
    "user",
    // Anthropic and Codex
    "cache_control",
    "client_metadata",
    "inference_geo",
    "speed",
    "user_profile_id",
    "workspace_id",
    // vLLM, SGLang and llama.cpp
    "cache_prompt",
    "dry_allowed_length",
    "dry_base",
    "dry_penalty_last_n",
    "dry_sequence_breakers",
    "dynatemp_exponent",
    "guided_decoding_backend",

    "id_slot",
    "mirostat_eta",
    "mirostat_tau",
    "request_id",
    "rid",
    "xtc_threshold",
});

struct Refusal {
  std::string_view name;
  // This JSON list has the values that change nothing, and so are accepted.
  std::string_view neutral;
  std::string_view cure;
};

constexpr std::string_view kUseTools = "Send 'tools' to /v1/chat/completions.";
constexpr std::string_view kUseSchema =
    "Use a JSON Schema, a regular expression, a list of choices or a grammar.";
constexpr std::string_view kOnlyText = "A chat here writes only text. Leave it out.";
constexpr std::string_view kNoSampler = "Use temperature, top_k, top_p, min_p or the penalties.";
constexpr std::string_view kNoAdapters = "Name the adapter in 'model', as --lora-modules does.";
constexpr std::string_view kUseEcho = "Use /v1/completions with echo and logprobs.";
constexpr std::string_view kUseMaxTokens = "Use max_tokens.";
constexpr std::string_view kUseResponses = "Send it to /v1/responses.";
constexpr std::string_view kUseFormat = "Use response_format.";
constexpr std::string_view kUseOwnPrompt =
    "Send 'messages' for a chat or a message, 'input' for a response, and 'prompt' for a "
    "completion.";
constexpr std::string_view kLeaveOut = "Leave it out.";

constexpr auto kRefusals = std::to_array<Refusal>({
    // OpenAI
    {"audio", "[]", kOnlyText},
    {"best_of", "[1]", "Use n, and choose among the answers by their logprobs."},
    {"echo", "[false]", kUseEcho},
    {"function_call", R"(["none", "auto"])", kUseTools},
    {"functions", "[[]]", kUseTools},
    {"modalities", R"([["text"], []])", kOnlyText},
    {"moderation", "[]", "This server has no moderation model. Leave it out."},
    {"suffix", R"([""])", "Send it to /v1/completions."},
    {"tool_choice", R"(["none", "auto"])", kUseTools},
    {"tools", "[[]]", kUseTools},
    {"top_logprobs", "[0]", "On this route, logprobs is the number of alternatives."},

    {"web_search_options", "[]", "This server has no tools of its own. Leave it out."},
    // Fields of one route that were sent to another
    {"conversation", "[]", kUseResponses},
    {"input", "[]", kUseOwnPrompt},
    {"instructions", R"([""])", "Send them as a system message."},
    {"max_output_tokens", "[]", kUseMaxTokens},
    {"messages", "[]", kUseOwnPrompt},
    {"output_config", "[{}]", kUseFormat},
    {"output_format", "[]", kUseFormat},
    {"previous_response_id", "[]", kUseResponses},
    {"prompt", "[]", kUseOwnPrompt},
    {"stop_sequences", "[[]]", "Use stop."},
    {"system", R"([""])", "Write it into the prompt, or use /v1/chat/completions."},
    {"text", "[{}]", kUseFormat},
    // Anthropic
    {"compaction", "[]", "Ask for a summary in a message."},
    {"thread", "[]", "Send the whole conversation in 'messages'."},
    // Ollama
    {"format", R"([""])", kUseFormat},
    {"images", "[[]]", "Put each in a message, as an image_url part."},
    {"num_predict", "[-1]", kUseMaxTokens},
    {"options", "[{}]", "Send each setting as a field of its own, such as temperature."},
    {"think", "[]", "Use reasoning_effort."},
    // vLLM
    {"allowed_token_ids", "[]", "Use logit_bias."},
    {"bad_words", "[[]]", "Use logit_bias."},
    {"chat_template", "[]", "Start the server with --chat-template FILE."},
    {"documents", "[[]]", "Give them in chat_template_kwargs."},
    {"include_reasoning", "[true]", R"(Set reasoning_effort to "none".)"},
    {"kv_transfer_params", "[]", kLeaveOut},
    {"length_penalty", "[1]", kNoSampler},
    {"logits_processors", "[[]]", kNoSampler},
    {"priority", "[0]", "Requests are served in the order of their arrival. Leave it out."},
    {"prompt_embeds", "[]", "Send text or token ids."},
    {"prompt_logprobs", "[]", kUseEcho},
    {"return_tokens_as_token_ids", "[false]", "Use return_token_ids."},
    {"structural_tag", "[]", kUseSchema},
    {"truncate_prompt_tokens", "[]",
     "A prompt is never cut. Shorten it with the help of /tokenize."},
    {"use_beam_search", "[false]", kNoSampler},
    // SGLang
    {"custom_logit_processor", "[]", kNoSampler},
    {"lora_path", "[]", kNoAdapters},
    {"max_new_tokens", "[]", kUseMaxTokens},
    {"min_new_tokens", "[0]", "Use min_tokens."},
    {"no_stop_trim", "[false]", "Use include_stop_str_in_output."},
    {"return_hidden_states", "[false]", kLeaveOut},
    {"stop_regex", "[[]]", "Use stop."},
    // llama.cpp
    {"dry_multiplier", "[0]", kNoSampler},
    {"dynatemp_range", "[0]", kNoSampler},
    {"lora", "[[]]", kNoAdapters},
    {"mirostat", "[0]", kNoSampler},
    {"n_predict", "[-1]", kUseMaxTokens},
    {"n_probs", "[0]", "Use logprobs."},
    {"repeat_last_n", "[-1]", "repetition_penalty covers the whole context. Leave it out."},
    {"samplers", "[]", "The order of the samplers is fixed. Leave it out."},
    {"tfs_z", "[1]", kNoSampler},
    {"top_n_sigma", "[-1, 0]", kNoSampler},
    {"typical_p", "[1]", kNoSampler},
    {"xtc_probability", "[0]", kNoSampler},
});

bool is_neutral(const jinja::Value& value, const Refusal& refusal) {
  const jinja::Value neutral = jinja::JsonReader(refusal.name).read(refusal.neutral).value();
  return std::ranges::any_of(neutral.items(),
                             [&](const jinja::Value& each) { return equal(each, value); });
}

}  // namespace

void check_other_fields(const Fields& body) {
  for (const Fields::Member& member : body.unread()) {
    if (std::ranges::count(kHarmless, member.key) != 0) continue;
    const auto* refusal = std::ranges::find(kRefusals, member.key, &Refusal::name);
    if (refusal == kRefusals.end()) {
      report_ignored(member.field);
    } else if (!is_neutral(member.field.value(), *refusal)) {
      member.field.refuse(refusal->cure);
    }
  }
}

}  // namespace tandem::api::openai
