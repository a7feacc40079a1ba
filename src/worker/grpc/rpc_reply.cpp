#include "worker/grpc/rpc_reply.h"

#include <algorithm>

#include "api/limits.h"
#include "serving/errors.h"
#include "worker/grpc/rpc_listener.h"

namespace tandem::worker {
namespace {

namespace wire = rpc::wire;

class GenerateReply final : public api::Reply {
 public:
  GenerateReply(const wire::GenerateRequest& request, api::GenerationSpec spec,
                const Tokenizer& tokenizer)
      : spec_(std::move(spec)),
        stop_strings_(request.sampling_params().stop().begin(),
                      request.sampling_params().stop().end()),
        first_scored_(std::max(request.logprob_start_len(), 0)),
        streams_(request.stream()),
        running_(spec_.choices) {
    response_.set_request_id(request.request_id());
    outcome_.prompt_tokens = std::ssize(spec_.prompts.front().tokens);
    for (int index = 0; index < spec_.choices; ++index) {
      State& state = states_.emplace_back(api::ChoiceDecoder(tokenizer, spec_.text));
      state.chunk.set_index(index);
      state.chunk.set_prompt_tokens(outcome_.prompt_tokens);
    }
    if (streams_ && request.acknowledge()) send_chunk(states_.front());
  }

  std::string advance(Generation& generation) override {
    for (auto& [index, content] : generation.take()) {
      State& state = states_[index];
      if (const auto* summary = std::get_if<GenerationSummary>(&content)) {
        complete(state, *summary);
      } else if (const auto* scores = std::get_if<ScoredPrompt>(&content)) {
        rpc::write_scores(spec_.prompts.front().tokens.front(), *scores, first_scored_,
                          *state.chunk.mutable_input_logprobs());
        if (streams_) send_chunk(state);
      } else if (!state.answer.finished()) {
        add(state, std::get<GeneratedToken>(std::move(content)));
        if (state.answer.met_stop_string()) generation.stop(index);
      }
    }
    return streams_ || done() ? std::exchange(output_, {}) : "";
  }

  [[nodiscard]] bool done() const override { return running_ == 0; }
  [[nodiscard]] std::string heartbeat() const override { return ""; }
  [[nodiscard]] std::string failure(const http::StatusError& error) const override {
    return error_frame(serving::error_json(error));
  }
  [[nodiscard]] api::Outcome outcome() const override { return outcome_; }

 private:
  struct State {
    explicit State(api::ChoiceDecoder fresh) : answer(std::move(fresh)) {}

    api::ChoiceDecoder answer;
    wire::GenerateStreamChunk chunk;  // This has not been sent yet.
    std::optional<TokenId> last_token;
    std::string text;  // The text is kept only if there are stop strings.
  };

  void add(State& state, GeneratedToken token) {
    ++outcome_.output_tokens;
    state.last_token = token.id;
    state.chunk.add_token_ids(token.id);
    if (spec_.logprobs) rpc::add_logprobs(token, *state.chunk.mutable_output_logprobs());
    const api::ChoiceDelta delta = state.answer.push(std::move(token));
    if (!stop_strings_.empty()) state.text += delta.text;
    if (streams_) {
      send_chunk(state);
    } else if (std::cmp_greater(outcome_.output_tokens * (1 + spec_.logprobs.value_or(0)),
                                api::limits::kWithheldEntries)) {
      fail<RequestError>("The reply has over {} tokens and alternatives. Ask for a stream.",
                         api::limits::kWithheldEntries);
    }
  }

  void send_chunk(State& state) {
    state.chunk.set_completion_tokens(state.answer.tokens());
    *response_.mutable_chunk() = state.chunk;
    output_ += message_frame(response_.SerializeAsString());
    state.chunk.clear_token_ids();
    state.chunk.clear_input_logprobs();
    state.chunk.clear_output_logprobs();
  }

  void complete(State& state, const GenerationSummary& summary) {
    const FinishReason reason =
        state.answer.finished() ? FinishReason::stop : summary.finish_reason;
    if (!state.answer.finished()) summary.check();
    outcome_.finish_reason = finish_reason_name(reason);
    wire::GenerateStreamChunk& rest = state.chunk;
    if (rest.index() == 0) outcome_.cached_tokens = summary.cached_tokens;

    wire::GenerateComplete& last = *response_.mutable_complete();
    last.Clear();
    last.set_index(rest.index());
    last.set_finish_reason(reason == FinishReason::cancelled ? "abort" : outcome_.finish_reason);
    last.set_prompt_tokens(summary.prompt_tokens);
    last.set_cached_tokens(summary.cached_tokens);
    last.set_completion_tokens(state.answer.tokens());
    last.mutable_output_ids()->Swap(rest.mutable_token_ids());
    if (streams_ && state.last_token) last.add_output_ids(*state.last_token);
    if (rest.has_output_logprobs())
      last.set_allocated_output_logprobs(rest.release_output_logprobs());
    if (rest.has_input_logprobs()) last.set_allocated_input_logprobs(rest.release_input_logprobs());
    if (state.answer.met_stop_string()) {
      last.set_matched_stop_str(*std::ranges::max_element(stop_strings_, {}, [&](const auto& stop) {
        return state.text.ends_with(stop) ? stop.size() : 0;
      }));
    } else if (state.answer.finished()) {
      last.set_matched_token_id(state.last_token.value_or(0));
    }
    output_ += message_frame(response_.SerializeAsString());
    --running_;
  }

  api::GenerationSpec spec_;
  std::vector<std::string> stop_strings_;
  size_t first_scored_;
  bool streams_;
  int running_;
  std::vector<State> states_;
  wire::GenerateResponse response_;
  std::string output_;
  api::Outcome outcome_;
};

}  // namespace

std::unique_ptr<api::Reply> make_generate_reply(const wire::GenerateRequest& request,
                                                api::GenerationSpec spec,
                                                const Tokenizer& tokenizer) {
  return std::make_unique<GenerateReply>(request, std::move(spec), tokenizer);
}

}  // namespace tandem::worker
