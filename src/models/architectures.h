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
};

struct Architecture {
  std::string_view model_type;  // config.json's name for it.
  std::string_view gguf;        // GGUF's general.architecture. Of several rows, the first counts.
  void (*record)(ModelBuilder&);
  Task task = Task::generates;
  // config.json nests the text model beside towers for images or sound. With "_text" after the
  // type, it is the text model alone.
  bool multimodal = false;
};

void record_llama(ModelBuilder& m);
void record_qwen2(ModelBuilder& m);
void record_qwen3(ModelBuilder& m);
void record_qwen3_moe(ModelBuilder& m);
void record_qwen35(ModelBuilder& m);
void record_qwen35_moe(ModelBuilder& m);
void record_gemma3(ModelBuilder& m);
void record_gemma4(ModelBuilder& m);
void record_gpt_oss(ModelBuilder& m);
void record_gpt2(ModelBuilder& m);
void record_granite(ModelBuilder& m);
void record_olmo2(ModelBuilder& m);
void record_bert(ModelBuilder& m);
void record_nomic_bert(ModelBuilder& m);

inline constexpr Architecture kArchitectures[]{
    {"llama", "llama", record_llama, Task::generates_or_embeds},
    {"mistral", "llama", record_llama, Task::generates_or_embeds},
    {"qwen2", "qwen2", record_qwen2, Task::generates_or_embeds},
    {"qwen3", "qwen3", record_qwen3, Task::generates_or_embeds},
    {"qwen3_moe", "qwen3moe", record_qwen3_moe, Task::generates_or_embeds},
    {"qwen3_5", "qwen35", record_qwen35, Task::generates, /*multimodal=*/true},
    {"qwen3_5_moe", "qwen35moe", record_qwen35_moe, Task::generates, /*multimodal=*/true},
    {"gemma3", "gemma3", record_gemma3, Task::generates, /*multimodal=*/true},
    {"gemma4", "gemma4", record_gemma4, Task::generates, /*multimodal=*/true},
    {"gemma4_unified", "gemma4", record_gemma4, Task::generates, /*multimodal=*/true},
    {"gpt_oss", "gpt-oss", record_gpt_oss},
    {"gpt2", "gpt2", record_gpt2},
    {"granite", "granite", record_granite},
    {"olmo2", "olmo2", record_olmo2},
    {"bert", "bert", record_bert, Task::encodes},
    {"roberta", "bert", record_bert, Task::encodes},
    {"xlm-roberta", "bert", record_bert, Task::encodes},
    {"nomic_bert", "nomic-bert", record_nomic_bert, Task::encodes},
};

}  // namespace tandem
