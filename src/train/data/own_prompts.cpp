#include "train/data/own_prompts.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/channel.h"
#include "train/data/prompt_openings.h"

namespace tandem::train {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kMostWrittenTokens = 40;

Json line_of(const Opening& opening, const std::string& rest, const PromptModel& model) {
  if (model.chat_template == nullptr) return {{"prompt", opening.words + rest}};
  Json line{{"messages", Json::array()}};
  if (!opening.system.empty())
    line["messages"].push_back({{"role", "system"}, {"content", opening.system}});
  line["messages"].push_back({{"role", "user"}, {"content", opening.words + rest}});
  if (!opening.tools.empty()) line["tools"] = Json::parse(opening.tools);
  return line;
}

// Returns the tokens up to the end of the opening, so that the model goes on as the user.
std::vector<TokenId> open_turn(const Opening& opening, const PromptModel& model) {
  if (model.chat_template == nullptr) return model.tokenizer->encode(opening.words);
  const Opening bare{opening.words, "", ""};
  std::vector<TokenId> tokens = model.chat_template->encode(line_of(bare, " a", model));
  const std::vector<TokenId> other = model.chat_template->encode(line_of(bare, " Z", model));
  tokens.erase(std::ranges::mismatch(tokens, other).in1, tokens.end());
  return tokens;
}

// A template may refuse a system message, and a small context may have no room for tools.
Opening usable_opening(Random random, const PromptModel& model) {
  const ChatTemplate* chat = model.chat_template;
  Opening opening = draw_opening(random, chat != nullptr && chat->markup().template_has_tools);
  try {
    const int room = std::min(kLongestOwnPrompt, model.context_length) - 2 * kMostWrittenTokens;
    if (chat == nullptr || std::ssize(chat->encode(line_of(opening, "", model))) < room)
      return opening;
  } catch (const Error&) {
    opening.system.clear();
  }
  return {opening.words, "", ""};
}

// Keeps the whole sentences, if there are any.
std::string tidy(std::string text, bool was_cut_off) {
  if (const size_t end = text.find_last_of(".?!"); was_cut_off && end != std::string::npos)
    text.resize(end + 1);
  return text;
}

}  // namespace

std::string write_own_prompts(const PromptWriter& writer, int64_t first, int count) {
  const Tokenizer& tokenizer = *writer.model.tokenizer;
  std::string lines;
  for (int done = 0; done < count && !*writer.interrupted; done += writer.batch) {
    std::vector<Opening> openings;
    std::vector<GenerationRequest> requests(std::min(writer.batch, count - done));
    for (GenerationRequest& request : requests) {
      const uint64_t number = first + done + openings.size();
      openings.push_back(usable_opening({Purpose::prompts, {writer.seed, number}}, writer.model));
      request.prompt = open_turn(openings.back(), writer.model);
      request.max_tokens = kMostWrittenTokens;
      request.end_tokens = writer.end_tokens;
      request.sampling.temperature = 1;
      request.sampling.top_k = 40;
      request.sampling.seed = writer.seed + number;
    }
    std::vector<std::string> texts(requests.size());
    Wakeup bell;
    const auto generation = writer.generator.start(std::move(requests), [&] { bell.ring(); });
    for (size_t ended = 0; ended < texts.size();) {
      bell.wait_for(std::chrono::milliseconds(100));
      for (const GenerationEvent& event : generation->take()) {
        std::string& text = texts[event.index];
        if (const auto* token = std::get_if<GeneratedToken>(&event.content)) {
          const bool is_known = static_cast<size_t>(token->id) < tokenizer.size();
          if (is_known && !tokenizer.is_special(token->id))
            text += tokenizer.token_bytes(token->id);
        } else if (const auto* summary = std::get_if<GenerationSummary>(&event.content)) {
          if (summary->finish_reason == FinishReason::error) fail("{}", summary->error);
          text = tidy(std::move(text), summary->finish_reason == FinishReason::length);
          ++ended;
        }
      }
    }
    for (size_t index = 0; index < texts.size(); ++index) {
      lines += line_of(openings[index], texts[index], writer.model)
                   .dump(-1, ' ', false, Json::error_handler_t::ignore) +
               '\n';
    }
  }
  return lines;
}

}  // namespace tandem::train
