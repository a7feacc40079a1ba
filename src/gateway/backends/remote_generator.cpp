#include "gateway/backends/remote_generator.h"

#include <algorithm>
#include <mutex>

#include "api/generation/generation_spec.h"
#include "api/random_id.h"
#include "gateway/backends/rpc_fetch.h"
#include "json/writer.h"
#include "rpc/images.h"
#include "rpc/sampling.h"

namespace tandem::gateway {
namespace {

namespace wire = rpc::wire;
using Choices = std::span<const GenerationRequest>;  // These are the choices of one prompt.

void write_token_rules(const GenerationRequest& request, wire::SamplingParams& out) {
  for (const auto& [id, bias] : request.sampling.logit_bias) {
    (*out.mutable_logit_bias())[std::to_string(id)] = bias;
  }
  out.set_min_new_tokens(request.min_tokens);
  out.mutable_stop_token_ids()->Add(request.end_tokens.begin(), request.end_tokens.end());
}

void write_own_fields(Choices choices, const RemoteModel& model, wire::GenerateRequest& out) {
  const GenerationRequest& first = choices.front();
  out.set_seed(first.sampling.seed);
  out.set_cache_salt(first.cache_salt);
  out.set_fingerprint(model.info.fingerprint());
  out.set_text_digest(model.info.text_digest());
  out.mutable_prompt_keys()->Add(first.prompt_keys.begin(), first.prompt_keys.end());
  out.set_acknowledge(true);
  rpc::write_images(first.images, out);
  if (first.constraint) out.set_output_spec(first.constraint->source);
  for (const GenerationRequest& choice : choices) {
    wire::Resumed& resumed = *out.add_resumed();
    resumed.mutable_token_ids()->Add(choice.resumed.begin(), choice.resumed.end());
    resumed.set_skip_input_logprobs(!choice.score_prompt);
  }
}

// Refuses what only a tandem worker can do. A tandem worker also checks the prompt's length itself.
void check_for_foreign_worker(const GenerationRequest& request, const RemoteModel& model) {
  if (!request.cache_salt.empty() || !request.resumed.empty()) {
    fail<RequestError>(
        "This model's worker takes no cache_salt, so it cannot keep API keys apart, and it cannot "
        "resume. "
        "Add it by its HTTP URL, or leave the salt out and start the gateway with "
        "--share-prefix-cache.");
  }
  const auto ends = [&](TokenId id) { return std::ranges::count(request.end_tokens, id) > 0; };
  if (!request.end_tokens.empty() && !std::ranges::all_of(api::end_tokens(model.served), ends)) {
    fail<RequestError>("This model's worker cannot join ignore_eos and stop_token_ids. Give one.");
  }
  if (std::ssize(request.prompt) >= model.served.context_length) {
    fail<ContextError>(
        "This model's maximum context length is {} tokens, and the prompt has {}. Shorten it.",
        model.served.context_length, request.prompt.size());
  }
  const int vocabulary = model.info.vocab_size();
  for (const TokenId id : request.prompt) {
    if (id < 0 || (vocabulary > 0 && id >= vocabulary)) {
      fail<RequestError>("The prompt has the token {}. Use ids from 0 to {}.", id, vocabulary - 1);
    }
  }
}

// SGLang's protocol has a schema or a pattern for the whole output, and nothing else.
void write_foreign_constraint(const grammar::OutputSpec& spec, wire::SamplingParams& out) {
  using Answer = grammar::OutputSpec::Answer;
  if (!spec.is_binding()) return;
  if (spec.tools || spec.reasoning || spec.answer == Answer::choice ||
      spec.answer == Answer::rules) {
    fail<RequestError>(
        "This model's worker can enforce only a schema or a pattern, without tools or reasoning. "
        "Leave the rest out, or add the worker by its HTTP URL.");
  }
  if (spec.answer == Answer::regex) {
    out.set_regex(std::string(spec.rule.view()));
  } else {
    out.set_json_schema(JsonWriter().value(spec.rule).take());
  }
}

std::string write_request(Choices choices, const RemoteModel& model, const std::string& id) {
  const GenerationRequest& first = choices.front();
  wire::GenerateRequest out;
  out.set_request_id(id);
  out.mutable_tokenized()->mutable_input_ids()->Add(first.prompt.begin(), first.prompt.end());
  out.set_stream(true);
  out.set_return_logprob(first.logprobs.has_value());
  out.set_top_logprobs_num(first.logprobs.value_or(0));
  out.set_logprob_start_len(std::ranges::any_of(choices, &GenerationRequest::score_prompt) ? 0
                                                                                           : -1);
  wire::SamplingParams& params = *out.mutable_sampling_params();
  rpc::write_sampling(first.sampling, /*exactly=*/model.is_tandem(), out);
  write_token_rules(first, params);
  params.set_n(choices.size());
  params.set_max_new_tokens(first.max_tokens.value_or(
      std::max<int64_t>(model.served.context_length - std::ssize(first.prompt), 1)));
  // With ignore_eos, SGLang would ignore stop_token_ids too.
  params.set_ignore_eos(model.is_tandem() || first.end_tokens.empty());
  if (model.is_tandem()) {
    write_own_fields(choices, model, out);
  } else {
    check_for_foreign_worker(first, model);
    if (first.constraint) write_foreign_constraint(first.constraint->spec, params);
  }
  return out.SerializeAsString();
}

class RemoteGeneration final : public Generation {
 public:
  RemoteGeneration(RemoteGenerator::Target target, Choices requests, std::function<void()> wake,
                   std::shared_ptr<std::atomic<bool>> accepted)
      : target_(std::move(target)), wake_(std::move(wake)), accepted_(std::move(accepted)) {
    for (const GenerationRequest& request : requests) {
      if (request.sampling.choice == 0) {
        prompts_.emplace_back().first = static_cast<int>(answers_.size());
        prompts_.back().tokens = request.prompt.size();
      }
      ++prompts_.back().choices;
      answers_.push_back({prompts_.size() - 1, request.logprobs.has_value(), request.score_prompt});
    }
    for (Prompt& prompt : prompts_) {
      const Choices choices = requests.subspan(prompt.first, prompt.choices);
      prompt.call = call("Generate", write_request(choices, *target_.model, prompt.id), wake_);
    }
  }

  std::vector<GenerationEvent> take() override {
    const std::lock_guard lock(mutex_);
    for (Prompt& prompt : prompts_) {
      if (prompt.call) take_received(prompt);
    }
    *accepted_ = std::ranges::all_of(prompts_, &Prompt::heard);
    // The tokens that came before a fault go out first.
    if (fault_ && events_.empty()) throw RpcFailure(*fault_);
    if (fault_) wake_();
    return std::exchange(events_, {});
  }

  void stop(int index) override {
    const std::lock_guard lock(mutex_);
    Answer& answer = answers_[index];
    Prompt& prompt = prompts_[answer.prompt];
    if (answer.ended || std::exchange(answer.stopped, true)) return;
    if (target_.model->is_tandem()) {
      wire::AbortRequest abort;
      abort.set_request_id(prompt.id);
      abort.set_index(index - prompt.first);
      aborts_.push_back(call("Abort", abort.SerializeAsString(), [] {}));
      return;
    }
    // Other servers can abort only a whole call, which happens when this generation is destroyed.
    GenerationSummary summary;
    summary.finish_reason = FinishReason::stop;
    summary.cached_tokens = answer.cached_tokens;
    end(index, summary);
    wake_();
  }

 private:
  struct Prompt {
    int first = 0;  // This is the index of its first answer.
    int choices = 0;
    int ended = 0;
    size_t tokens = 0;
    bool heard = false;
    std::string id = api::random_id(32);  // Other clients could share or guess the client's own id.
    std::unique_ptr<rpc::ClientCall> call;
  };
  struct Answer {
    size_t prompt;
    bool has_logprobs;
    bool awaits_scores;
    bool stopped = false;
    bool ended = false;
    int cached_tokens = 0;
  };

  [[nodiscard]] std::unique_ptr<rpc::ClientCall> call(std::string_view method, std::string message,
                                                      std::function<void()> wake) const {
    return target_.client->call({std::string(rpc::kService).append(method), target_.metadata,
                                 std::move(message), std::nullopt},
                                std::move(wake));
  }

  void take_received(Prompt& prompt) {
    rpc::ClientCall::Received received = prompt.call->take();
    try {
      for (const std::string& message : received.messages) {
        prompt.heard = true;
        const auto response = rpc::parse<wire::GenerateResponse>(message);
        if (response.has_chunk()) take_chunk(prompt, response.chunk());
        if (response.has_complete()) take_complete(prompt, response.complete());
      }
      if (received.status && received.status->code == rpc::Code::ok &&
          prompt.ended < prompt.choices) {
        fail("its stream ended early");
      }
    } catch (const Error& error) {
      received.status = {rpc::Code::internal, error.what(), {}};
    }
    if (!received.status) return;
    prompt.call.reset();
    if (prompt.ended < prompt.choices && !fault_) fault_ = std::move(received.status);
  }

  // Returns the index of a message's answer, or nothing if that answer has ended. It also reads the
  // fields that both kinds of message have.
  template <class Message>
  std::optional<int> index_of(const Prompt& prompt, const Message& message) {
    if (std::cmp_greater_equal(message.index(), prompt.choices)) fail("it sent a stray answer");
    const int index = prompt.first + static_cast<int>(message.index());
    Answer& answer = answers_[index];
    if (answer.ended) return std::nullopt;
    answer.cached_tokens = static_cast<int>(message.cached_tokens());
    if (message.has_input_logprobs() && std::exchange(answer.awaits_scores, false)) {
      GenerationEvent& event = events_.emplace_back();
      event.index = index;
      event.content = rpc::read_scores(message.input_logprobs(), prompt.tokens);
    }
    return index;
  }

  void take_chunk(const Prompt& prompt, const wire::GenerateStreamChunk& chunk) {
    const std::optional<int> index = index_of(prompt, chunk);
    if (!index) return;
    const Answer& answer = answers_[*index];
    for (GeneratedToken& token : rpc::read_tokens(chunk, answer.has_logprobs)) {
      if (answer.awaits_scores) fail("it sent no log-probabilities for the prompt");
      events_.push_back({*index, std::move(token)});
    }
  }

  void take_complete(const Prompt& prompt, const wire::GenerateComplete& complete) {
    const std::optional<int> index = index_of(prompt, complete);
    if (!index) return;
    const std::string& reason = complete.finish_reason();
    if (reason == "abort" && !answers_[*index].stopped) fail("it aborted the answer");
    GenerationSummary summary;
    summary.finish_reason = reason == "length" ? FinishReason::length : FinishReason::stop;
    summary.prompt_tokens = static_cast<int>(complete.prompt_tokens());
    summary.cached_tokens = static_cast<int>(complete.cached_tokens());
    summary.output_tokens = static_cast<int>(complete.completion_tokens());
    end(*index, summary);
  }

  void end(int index, const GenerationSummary& summary) {
    answers_[index].ended = true;
    ++prompts_[answers_[index].prompt].ended;
    events_.push_back({index, summary});
  }

  RemoteGenerator::Target target_;
  std::function<void()> wake_;
  std::shared_ptr<std::atomic<bool>> accepted_;

  std::mutex mutex_;
  std::vector<Prompt> prompts_;
  std::vector<Answer> answers_;
  std::vector<std::unique_ptr<rpc::ClientCall>> aborts_;
  std::vector<GenerationEvent> events_;
  std::optional<rpc::Status> fault_;
};

}  // namespace

std::unique_ptr<Generation> RemoteGenerator::start(std::vector<GenerationRequest> requests,
                                                   std::function<void()> wake) {
  return std::make_unique<RemoteGeneration>(target_, requests, std::move(wake), accepted_);
}

}  // namespace tandem::gateway
