#include "gateway/backends/remote_model.h"

#include "api/openai/operator_defaults.h"
#include "rpc/images.h"
#include "rpc/sampling.h"

namespace tandem::gateway {
namespace {

namespace wire = rpc::wire;

void read_own_rules(const wire::GetModelInfoResponse& info, api::ServedModel& model) {
  const wire::TextRules& rules = info.text();
  model.names.assign(rules.names().begin(), rules.names().end());
  model.context_length = rules.context_length();
  model.fingerprint = digest_from_hex(info.fingerprint()).value_or(Digest{});
  model.loaded_at = info.loaded_at();
  model.model_defaults = rpc::read_model_defaults(rules);
  if (rules.has_images()) {
    model.images.rules = rpc::read_image_rules(rules.images());
    model.images.most_images = std::max(rules.images().most_images(), 0);
  }
  if (!rules.template_arguments_json().empty()) {
    api::openai::set_template_arguments(rules.template_arguments_json(), model);
  }
}

void read_foreign_rules(const wire::GetModelInfoResponse& info, api::ServedModel& model) {
  model.names = {info.served_model_name().empty() ? info.model_path() : info.served_model_name()};
  model.owner = "sglang";
  model.context_length = info.max_context_length();
  model.model_defaults.end_tokens.assign(info.eos_token_ids().begin(), info.eos_token_ids().end());
}

}  // namespace

RemoteModel::RemoteModel(wire::GetModelInfoResponse said,
                         std::shared_ptr<const Tokenizer> tokenizer)
    : info(std::move(said)) {
  served.source = info.model_path();
  served.type = &api::kTextModel;
  served.tokenizer = std::move(tokenizer);
  (is_tandem() ? read_own_rules : read_foreign_rules)(info, served);
  if (served.names.empty() || served.names.front().empty() || served.context_length < 2) {
    fail("GetModelInfo gives no model's name, or no context length");
  }
  const std::string& defaults =
      is_tandem() ? info.text().generation_config_json() : info.default_sampling_params_json();
  if (!defaults.empty()) api::openai::set_generation_defaults(defaults, served);
  if (const std::string& source = info.text().chat_template(); !source.empty()) {
    served.chat_template.emplace(source, "The worker's --chat-template", served.tokenizer);
  } else {
    served.chat_template = ChatTemplate::of_model(served.tokenizer, served.source);
  }
  served.facts.features = api::text_features(*served.tokenizer, served.chat_template);
}

std::string join_tokenizer_chunks(const std::vector<std::string>& messages) {
  std::string archive;
  std::string digest;
  for (const std::string& message : messages) {
    const auto chunk = rpc::parse<wire::GetTokenizerChunk>(message);
    archive += chunk.data();
    digest = chunk.sha256();
  }
  if (digest != to_hex(sha256({bytes_of(archive)}))) fail("its tokenizer arrived damaged");
  return archive;
}

}  // namespace tandem::gateway
