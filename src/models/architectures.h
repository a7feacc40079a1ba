#pragma once

#include <cstdint>
#include <string_view>

// The architectures that tandem runs. docs/guides/adding-a-model.md shows how to add one.
namespace tandem {

class ModelBuilder;

enum class Task : uint8_t {
  generates,
  generates_or_embeds,  // It embeds if its files say how to pool.
  encodes,              // It embeds or ranks texts.
  transcribes,
};

// What a model's config.json has beside its settings.
enum class Extras : uint8_t {
  none,
  // It nests the text model beside towers for images or sound. With "_text" after the type, it is
  // the text model alone.
  towers,
  // It may name code of its own, from before transformers had the model. That code is never run.
  own_code,
  towers_and_own_code,
};

struct Architecture {
  std::string_view model_type;  // config.json's name for it.
  // GGUF's general.architecture, or empty if it has none. Of several rows, the first counts.
  std::string_view gguf;
  void (*record)(ModelBuilder&);
  Task task = Task::generates;
  Extras extras = Extras::none;

  [[nodiscard]] constexpr std::string_view name() const { return gguf.empty() ? model_type : gguf; }
  [[nodiscard]] constexpr bool has_towers() const {
    return extras == Extras::towers || extras == Extras::towers_and_own_code;
  }
  [[nodiscard]] constexpr bool has_own_code() const {
    return extras == Extras::own_code || extras == Extras::towers_and_own_code;
  }
};

void record_llama(ModelBuilder& m);
void record_idefics3(ModelBuilder& m);
void record_ministral3(ModelBuilder& m);
void record_mixtral(ModelBuilder& m);
void record_qwen2(ModelBuilder& m);
void record_qwen3(ModelBuilder& m);
void record_qwen3_moe(ModelBuilder& m);
void record_qwen2_vl(ModelBuilder& m);
void record_qwen3_vl(ModelBuilder& m);
void record_qwen3_vl_moe(ModelBuilder& m);
void record_qwen3_next(ModelBuilder& m);
void record_qwen35(ModelBuilder& m);
void record_qwen35_moe(ModelBuilder& m);
void record_qwen4_exp(ModelBuilder& m);
void record_gemma2(ModelBuilder& m);
void record_gemma3(ModelBuilder& m);
void record_gemma4(ModelBuilder& m);
void record_gpt_oss(ModelBuilder& m);
void record_gpt2(ModelBuilder& m);
void record_granite(ModelBuilder& m);
void record_olmo(ModelBuilder& m);
void record_phi3(ModelBuilder& m);
void record_smollm3(ModelBuilder& m);
void record_glm4(ModelBuilder& m);
void record_glm4_moe(ModelBuilder& m);
void record_minimax_m2(ModelBuilder& m);
void record_minimax_m3(ModelBuilder& m);
void record_deepseek_v3(ModelBuilder& m);
void record_deepseek_v32(ModelBuilder& m);
void record_glm4_moe_lite(ModelBuilder& m);
void record_glm_moe_dsa(ModelBuilder& m);
void record_laguna(ModelBuilder& m);
void record_muse_glimmer(ModelBuilder& m);
void record_nemotron_h(ModelBuilder& m);
void record_lfm2(ModelBuilder& m);
void record_lfm2_moe(ModelBuilder& m);
void record_bert(ModelBuilder& m);
void record_nomic_bert(ModelBuilder& m);
void record_mpnet(ModelBuilder& m);
void record_modern_bert(ModelBuilder& m);
void record_whisper(ModelBuilder& m);

inline constexpr Architecture kArchitectures[]{
    {"llama", "llama", record_llama, Task::generates_or_embeds},
    {"mistral", "llama", record_llama, Task::generates_or_embeds},
    {"mixtral", "llama", record_mixtral},
    {"idefics3", "llama", record_idefics3, Task::generates, Extras::towers},
    {"smolvlm", "llama", record_idefics3, Task::generates, Extras::towers},
    {"ministral3", "mistral3", record_ministral3},
    {"mistral3", "mistral3", record_ministral3, Task::generates, Extras::towers},
    {"qwen2", "qwen2", record_qwen2, Task::generates_or_embeds},
    {"qwen3", "qwen3", record_qwen3, Task::generates_or_embeds},
    {"qwen3_moe", "qwen3moe", record_qwen3_moe, Task::generates_or_embeds},
    {"qwen2_5_vl", "qwen2vl", record_qwen2_vl, Task::generates, Extras::towers},
    {"qwen3_vl", "qwen3vl", record_qwen3_vl, Task::generates, Extras::towers},
    {"qwen3_vl_moe", "qwen3vlmoe", record_qwen3_vl_moe, Task::generates, Extras::towers},
    {"qwen3_next", "qwen3next", record_qwen3_next},
    {"qwen3_5", "qwen35", record_qwen35, Task::generates, Extras::towers},
    {"qwen3_5_moe", "qwen35moe", record_qwen35_moe, Task::generates, Extras::towers},
    {"qwen4_exp", "qwen4exp", record_qwen4_exp, Task::generates, Extras::towers},
    {"gemma2", "gemma2", record_gemma2},
    {"gemma3", "gemma3", record_gemma3, Task::generates_or_embeds, Extras::towers},
    {"gemma3", "gemma-embedding", record_gemma3, Task::encodes},
    {"gemma4", "gemma4", record_gemma4, Task::generates, Extras::towers},
    {"gemma4_unified", "gemma4", record_gemma4, Task::generates, Extras::towers},
    {"gpt_oss", "gpt-oss", record_gpt_oss},
    {"gpt2", "gpt2", record_gpt2},
    {"granite", "granite", record_granite},
    {"granitemoe", "granitemoe", record_granite},
    {"granitemoehybrid", "granitehybrid", record_granite},
    {"olmo2", "olmo2", record_olmo},
    {"olmo3", "olmo2", record_olmo},
    {"phi3", "phi3", record_phi3, Task::generates, Extras::own_code},
    {"smollm3", "smollm3", record_smollm3},
    {"glm4", "glm4", record_glm4},
    {"glm4_moe", "glm4moe", record_glm4_moe},
    {"minimax_m2", "minimax-m2", record_minimax_m2, Task::generates, Extras::own_code},
    {"minimax_m3_vl", "minimax-m3", record_minimax_m3, Task::generates,
     Extras::towers_and_own_code},
    {"deepseek_v3", "deepseek2", record_deepseek_v3, Task::generates, Extras::own_code},
    {"kimi_k2", "deepseek2", record_deepseek_v3, Task::generates, Extras::own_code},
    {"kimi_k25", "deepseek2", record_deepseek_v3, Task::generates, Extras::towers_and_own_code},
    {"glm4_moe_lite", "deepseek2", record_glm4_moe_lite},
    {"deepseek_v32", "deepseek32", record_deepseek_v32, Task::generates, Extras::own_code},
    {"glm_moe_dsa", "glm-dsa", record_glm_moe_dsa},
    {"laguna", "laguna", record_laguna, Task::generates, Extras::own_code},
    {"muse_glimmer", "muse-glimmer", record_muse_glimmer, Task::generates, Extras::towers},
    {"nemotron_h", "nemotron_h", record_nemotron_h, Task::generates, Extras::own_code},
    {"nemotron_h", "nemotron_h_moe", record_nemotron_h},
    {"lfm2", "lfm2", record_lfm2},
    {"lfm2_moe", "lfm2moe", record_lfm2_moe, Task::generates, Extras::own_code},
    {"bert", "bert", record_bert, Task::encodes},
    {"roberta", "bert", record_bert, Task::encodes},
    {"xlm-roberta", "bert", record_bert, Task::encodes},
    {"nomic_bert", "nomic-bert", record_nomic_bert, Task::encodes},
    {"mpnet", "", record_mpnet, Task::encodes},
    {"modernbert", "modern-bert", record_modern_bert, Task::encodes},
    {"whisper", "", record_whisper, Task::transcribes},
};

}  // namespace tandem
