#include "models/short_names.h"

namespace tandem {

std::span<const ShortName> short_names() {
  static constexpr ShortName kNames[]{
      {"all-minilm", "sentence-transformers/all-MiniLM-L6-v2"},
      {"gemma3:1b", "ggml-org/gemma-3-1b-it-GGUF"},
      {"gemma3:4b", "ggml-org/gemma-3-4b-it-GGUF"},
      {"gemma3", "ggml-org/gemma-3-4b-it-GGUF"},
      {"gemma3:12b", "ggml-org/gemma-3-12b-it-GGUF"},
      {"gemma3:27b", "ggml-org/gemma-3-27b-it-GGUF"},
      {"gpt-oss:20b", "ggml-org/gpt-oss-20b-GGUF"},
      {"gpt-oss", "ggml-org/gpt-oss-20b-GGUF"},
      {"gpt-oss:120b", "ggml-org/gpt-oss-120b-GGUF"},
      {"llama3.1:8b", "unsloth/Llama-3.1-8B-Instruct-GGUF"},
      {"llama3.1", "unsloth/Llama-3.1-8B-Instruct-GGUF"},
      {"llama3.2:1b", "unsloth/Llama-3.2-1B-Instruct-GGUF"},
      {"llama3.2:3b", "unsloth/Llama-3.2-3B-Instruct-GGUF"},
      {"llama3.2", "unsloth/Llama-3.2-3B-Instruct-GGUF"},
      {"nomic-embed-text", "nomic-ai/nomic-embed-text-v1.5-GGUF"},
      {"qwen2.5-coder:1.5b", "Qwen/Qwen2.5-Coder-1.5B-Instruct-GGUF"},
      {"qwen2.5-coder:3b", "Qwen/Qwen2.5-Coder-3B-Instruct-GGUF"},
      {"qwen2.5-coder:7b", "Qwen/Qwen2.5-Coder-7B-Instruct-GGUF"},
      {"qwen2.5-coder", "Qwen/Qwen2.5-Coder-7B-Instruct-GGUF"},
      {"qwen3:0.6b", "Qwen/Qwen3-0.6B-GGUF"},
      {"qwen3:1.7b", "Qwen/Qwen3-1.7B-GGUF"},
      {"qwen3:4b", "Qwen/Qwen3-4B-GGUF"},
      {"qwen3:8b", "Qwen/Qwen3-8B-GGUF"},
      {"qwen3", "Qwen/Qwen3-8B-GGUF"},
      {"qwen3:14b", "Qwen/Qwen3-14B-GGUF"},
      {"qwen3:30b", "Qwen/Qwen3-30B-A3B-GGUF"},
      {"qwen3:32b", "Qwen/Qwen3-32B-GGUF"},
      {"qwen3.5:0.8b", "unsloth/Qwen3.5-0.8B-GGUF"},
      {"qwen3.5:2b", "unsloth/Qwen3.5-2B-GGUF"},
      {"qwen3.5:4b", "unsloth/Qwen3.5-4B-GGUF"},
      {"qwen3.5:9b", "unsloth/Qwen3.5-9B-GGUF"},
      {"qwen3.5", "unsloth/Qwen3.5-9B-GGUF"},
      {"qwen3.5:27b", "unsloth/Qwen3.5-27B-GGUF"},
      {"qwen3.5:35b", "unsloth/Qwen3.5-35B-A3B-GGUF"},
      {"smollm2:135m", "HuggingFaceTB/SmolLM2-135M-Instruct"},
      {"smollm2:360m", "HuggingFaceTB/SmolLM2-360M-Instruct"},
      {"smollm2:1.7b", "HuggingFaceTB/SmolLM2-1.7B-Instruct"},
      {"smollm2", "HuggingFaceTB/SmolLM2-1.7B-Instruct"},
  };
  return kNames;
}

}  // namespace tandem
