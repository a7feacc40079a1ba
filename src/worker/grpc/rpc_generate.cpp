#include "worker/grpc/rpc_generate.h"

#include <charconv>

#include "api/generation/generation_spec.h"
#include "api/generation/record.h"
#include "api/limits.h"
#include "rpc/images.h"
#include "rpc/sampling.h"
#include "worker/grpc/rpc_reply.h"

namespace tandem::worker {
namespace {

namespace limits = api::limits;
namespace wire = rpc::wire;

constexpr size_t kMostIdBytes = 256;

void limit(std::string_view what, int64_t value, int64_t most) {
  if (value < 0 || value > most) {
    fail<RequestError>("{} is {}. It must be from 0 to {}.", what, value, most);
  }
}

void refuse_unsupported(const wire::GenerateRequest& request) {
  const std::pair<std::string_view, bool> fields[] = {
      {"mm_inputs", !request.mm_inputs().empty()},
      {"token_ids_logprob", request.token_ids_logprob_size() > 0},
      {"return_hidden_states", request.return_hidden_states()},
      {"disaggregated_params", !request.disaggregated_params().empty()},
      {"custom_logit_processor", !request.custom_logit_processor().empty()},
      {"input_embeds", request.input_embeds_size() > 0},
      {"custom_params", !request.sampling_params().custom_params().empty()},
      {"lora_id", !request.lora_id().empty()},
      {"ebnf_grammar", request.sampling_params().has_ebnf_grammar()},
      {"structural_tag", request.sampling_params().has_structural_tag()}};
  for (const auto& [name, is_set] : fields) {
    if (is_set) fail<RequestError>("{} is not supported. Leave it out.", name);
  }
}

std::map<TokenId, float> read_biases(const wire::SamplingParams& params) {
  limit("The size of logit_bias", params.logit_bias_size(), limits::kBiases);
  std::map<TokenId, float> biases;
  for (const auto& [name, bias] : params.logit_bias()) {
    TokenId id = 0;
    const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), id);
    if (error != std::errc() || end != name.data() + name.size()) {
      fail<RequestError>("logit_bias has the key '{}'. Use token ids.", printable(name));
    }
    biases[id] = bias;
  }
  return biases;
}

api::TextRules read_stops(const wire::SamplingParams& params, const api::ServedModel& model) {
  api::TextRules rules;
  rules.decode = {.continuation = true, .keep_special = !params.skip_special_tokens()};
  rules.keep_stop = true;
  rules.min_tokens = params.min_new_tokens();
  const std::vector<TokenId> own = api::end_tokens(model);
  limit("The size of stop_token_ids", params.stop_token_ids_size(),
        std::ssize(own) + int64_t{limits::kStopTokens});
  rules.end_tokens.assign(params.stop_token_ids().begin(), params.stop_token_ids().end());
  if (!params.ignore_eos()) rules.end_tokens.insert(rules.end_tokens.end(), own.begin(), own.end());
  limit("The size of stop", params.stop_size(), limits::kStopStrings);
  for (const std::string& stop : params.stop()) {
    limit("The length of a stop string", std::ssize(stop), limits::kStopStringBytes);
    if (stop.empty()) fail<RequestError>("A stop string is empty. Leave it out.");
    rules.stop_strings.emplace_back(stop);
  }
  return rules;
}

std::optional<grammar::OutputSpec> read_output_spec(const wire::GenerateRequest& request,
                                                    const api::ServedModel& model) {
  const wire::SamplingParams& params = request.sampling_params();
  limit("The length of the constraint",
        std::ssize(request.output_spec()) + std::ssize(params.json_schema()) +
            std::ssize(params.regex()),
        grammar::ConstraintCache::kMostSourceBytes);
  if (!request.output_spec().empty()) return grammar::OutputSpec::from_json(request.output_spec());
  grammar::OutputSpec output;
  if (params.has_json_schema()) {
    output.answer = grammar::OutputSpec::Answer::json_schema;
    output.rule = jinja::parse_variables(params.json_schema(), "json_schema");
  } else if (params.has_regex()) {
    output.answer = grammar::OutputSpec::Answer::regex;
    output.rule = jinja::Value::text(params.regex());
  }
  if (!output.is_binding()) return std::nullopt;
  if (const Markup markup = model.chat_template ? model.chat_template->markup() : Markup();
      request.require_reasoning() && !markup.reasoning_end.empty()) {
    output.reasoning = {std::string(markup.reasoning_start), std::string(markup.reasoning_end),
                        true, std::nullopt};
  }
  return output;
}

api::GenerationSpec read_generation_spec(const wire::GenerateRequest& request,
                                         const api::ServedModel& model, std::string_view tenant) {
  const wire::SamplingParams& params = request.sampling_params();
  limit("n", params.n(), limits::kChoices);
  limit("top_logprobs_num", request.top_logprobs_num(), limits::kAlternatives);
  limit("The length of cache_salt", std::ssize(request.cache_salt()), limits::kSaltBytes);
  api::GenerationSpec spec;
  spec.choices = std::max(static_cast<int>(params.n()), 1);
  spec.sampling = rpc::read_sampling(request);
  spec.logit_bias = read_biases(params);
  spec.max_tokens = params.has_max_new_tokens() ? std::optional<int64_t>(params.max_new_tokens())
                                                : model.default_max_tokens;
  if (request.return_logprob()) spec.logprobs = request.top_logprobs_num();
  spec.echo = request.return_logprob() && request.logprob_start_len() >= 0;
  spec.cache_salt = request.cache_salt();
  spec.tenant = tenant;
  spec.text = read_stops(params, model);
  if (const auto output = read_output_spec(request, model)) spec.constrain(*output, model);
  const auto& ids = request.tokenized().input_ids();
  limit("The number of images", request.images_size(), model.images.most_images);
  spec.add_prompt({{ids.begin(), ids.end()}, std::nullopt, rpc::read_images(request)});
  return spec;
}

}  // namespace

api::Call read_generate(const wire::GenerateRequest& request, const api::ServedModel& model,
                        std::string_view tenant) {
  limit("The length of request_id", std::ssize(request.request_id()), kMostIdBytes);
  refuse_unsupported(request);
  api::GenerationSpec spec = read_generation_spec(request, model, tenant);
  api::Call call{spec.requests(model), request.stream(), nullptr};
  if (request.resumed_size() != 0 && request.resumed_size() != spec.choices) {
    fail<RequestError>("resumed has {} entries. Give one for each of the {} answers.",
                       request.resumed_size(), spec.choices);
  }
  for (int index = 0; index < request.resumed_size(); ++index) {
    const wire::Resumed& resumed = request.resumed(index);
    call.requests[index].resumed.assign(resumed.token_ids().begin(), resumed.token_ids().end());
    if (resumed.skip_input_logprobs()) call.requests[index].score_prompt = false;
  }
  call.requests.front().prompt_keys.assign(request.prompt_keys().begin(),
                                           request.prompt_keys().end());
  api::record_prompt(model, call.requests.front());
  call.reply = make_generate_reply(request, std::move(spec), *model.tokenizer);
  return call;
}

}  // namespace tandem::worker
