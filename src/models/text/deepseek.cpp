// DeepSeek V3 has latent attention, and after a few dense layers experts, chosen by sigmoids within
// the best groups. Kimi K2 and GLM-4.7-Flash have the same shape. DeepSeek V3.2 and GLM-5 add an
// indexer, so that attention reads only some tokens.

#include "base/error.h"
#include "models/architectures.h"
#include "models/layers/experts.h"
#include "models/layers/latent_attention.h"
#include "models/layers/token_indexer.h"
#include "models/text/llama.h"

namespace tandem {
namespace {

// What a config.json of one type means by the keys that it leaves out.
struct LatentFamily {
  TransformerDefaults transformer{.vocab_size = 129280,
                                  .hidden_size = 7168,
                                  .mlp_size = 18432,
                                  .layers = 61,
                                  .heads = 128,
                                  .head_dim = 64,
                                  .context_length = 4096,
                                  .rope_base = 0,
                                  .end_token = 1,
                                  .has_latents = true};
  LatentConfig latents{.query_rank = 1536};
  ExpertsDefaults experts{.count = 256,
                          .used = 8,
                          .size = 2048,
                          .count_key = "n_routed_experts",
                          .sigmoid = true,
                          .scale = 2.5,
                          .groups = 8,
                          .kept_groups = 4};
  int dense_layers = 3;
  std::optional<TokenIndexer> indexer;
};

LatentFamily glm_family() {
  LatentFamily family;
  family.transformer.vocab_size = 154880;
  family.transformer.context_length = 202752;
  family.transformer.norm_epsilon = 1e-5;
  family.latents = {.plain_dim = 192, .value_dim = 256};
  family.experts.groups = family.experts.kept_groups = 1;
  return family;
}

ExpertsConfig read_latent_experts(ModelBuilder& m, const TransformerConfig& c,
                                  ExpertsDefaults defaults) {
  Config& config = m.config();
  // Older GGUF files do not state their groups. Of the models of that time, only DeepSeek's had
  // any.
  if (m.is_gguf() &&
      (c.hidden_size != 7168 || config.gguf().integer("expert_count", bounds::kExperts) != 256))
    defaults.groups = defaults.kept_groups = 1;
  ExpertsConfig e = read_experts(config, c, defaults);
  config.allow_only({{"topk_method", R"("noaux_tc")"}},
                    "Use a model that routes as DeepSeek V3 does.");
  if (m.is_gguf()) {
    e.normalized = config.gguf().boolean("expert_weights_norm").value_or(false);
    if (!config.gguf().has("expert_gating_func") && !e.normalized) {
      fail(
          "{}: its experts are chosen as in DeepSeek V2, which is not supported. Use DeepSeek V3 "
          "or a later model.",
          config.file_name());
    }
  }
  e.shared_size =
      e.size * config.integer({"n_shared_experts", "expert_shared_count"}, {0, 64}).value_or(1);
  return e;
}

void record_latent_model(ModelBuilder& m, const LatentFamily& family) {
  Config& config = m.config();
  TransformerConfig c = read_transformer_config(m, family.transformer);
  c.rope = read_rope(config, c, {.scales_scores = true});
  const LatentConfig l = read_latent_config(config, c, family.latents);
  const ExpertsConfig e = read_latent_experts(m, c, family.experts);
  const std::vector<bool> dense =
      read_dense_layers(config, c.layers, m.is_gguf() ? 0 : family.dense_layers);
  unify_expert_names(m);
  // transformers saves Kimi K2.5's layers by the name of its vision tower's.
  if (!m.is_gguf()) m.tensors().rename("blocks.", "layers.");
  skip_prediction_layers(m, c.layers);
  std::optional<TokenIndexer> indexer;
  // A head sees every token, which comes to the same until there are more than an indexer chooses.
  if (family.indexer && m.head_target() == nullptr)
    indexer = read_token_indexer(m, c, *family.indexer);

  const Value angles = rope_table(m, c.rope);
  std::optional<Choice> choice;
  const auto attend_to_latents = [&](const Scope& layer, int i, Value h) {
    const Latents latents = project_latents(layer, l, angles, h);
    if (indexer && indexer->in_layer[i])
      choice = choose_tokens(layer, *indexer, angles, h, latents.queries);
    return latent_attention(layer, l, angles, latents, choice);
  };
  const auto mlp = [&](const Scope& layer, int i, Value h) {
    return dense[i] ? gated_mlp(layer, c.mlp_of(i), h) : mixture(layer, e, h);
  };
  record_llama_layers(m, c, {.mixer = attend_to_latents, .mlp = mlp, .may_have_head = true});
}

}  // namespace

void record_deepseek_v3(ModelBuilder& m) { record_latent_model(m, {}); }

void record_deepseek_v32(ModelBuilder& m) {
  LatentFamily family;
  family.transformer.context_length = 163840;
  family.indexer = {.heads = 64};
  record_latent_model(m, family);
}

void record_glm4_moe_lite(ModelBuilder& m) {
  LatentFamily family = glm_family();
  family.transformer.hidden_size = 2048;
  family.transformer.mlp_size = 10240;
  family.transformer.layers = 47;
  family.transformer.heads = 20;
  family.latents.query_rank = 768;
  family.experts.count = 64;
  family.experts.used = 4;
  family.experts.size = 1536;
  family.experts.scale = 1.8;
  family.dense_layers = 1;
  record_latent_model(m, family);
}

void record_glm_moe_dsa(ModelBuilder& m) {
  LatentFamily family = glm_family();
  family.transformer.hidden_size = 6144;
  family.transformer.mlp_size = 12288;
  family.transformer.layers = 78;
  family.transformer.heads = 64;
  family.latents.query_rank = 2048;
  family.indexer = {.heads = 32, .paired = true};
  record_latent_model(m, family);
}

}  // namespace tandem
