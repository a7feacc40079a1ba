#include "text/tokenizer/gguf/pre_tokenizers.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/pre_tokenizer.h"

namespace tandem::gguf_tokenizer {
namespace {

constexpr const char* kDigit = R"(\p{N})";
constexpr const char* kThreeDigits = R"(\p{N}{1,3})";
constexpr const char* kContraction = "(?i:'(?:[stmd]|re|ve|ll))";
constexpr const char* kWordLead = R"([^\r\n\p{L}\p{N}]?)";
constexpr const char* kSpaceRuns = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";

std::string words_by_letters(std::string_view letter, std::string_view digits) {
  return fmt::format(R"({0}|{1}[{2}]+|{3}| ?[^\s{2}\p{{N}}]+[\r\n]*|{4})", kContraction, kWordLead,
                     letter, digits, kSpaceRuns);
}

std::string words_by_case(std::string_view ending, std::string_view digits) {
  return fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{5})",
                     kWordLead, R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])",
                     R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])", ending, digits, kSpaceRuns);
}

std::vector<Family> deepseek_families() {
  const std::string line_break = R"([\r\n])";
  const std::string asian = R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)";
  // The first model lists the letters that have case, without these ranges.
  const std::string cased =
      R"(\s?[^\P{L&}\x{560}-\x{588}\x{10C7}-\x{10FF}\x{1C80}-\x{1C8F}\x{2D00}-\x{2D2F})"
      R"(\x{A790}-\x{A7FF}\x{AB30}-\x{AB6F}\x{10570}-\x{105BF}\x{10D40}-\x{10D8F})"
      R"(\x{16E40}-\x{16EDF}\x{1D400}-\x{1DFFF}]+)";
  const std::string signs =
      R"(\s?[!-/:-~\x{FF01}-\x{FF0F}\x{FF1A}-\x{FF5E}\x{2018}-\x{201F}\x{3000}-\x{3002}]+)";
  const std::string words =
      R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|)";
  return {
      {.names = {"deepseek-llm"},
       .patterns = {line_break, cased, signs, R"(\s+$)", asian, R"(\p{N}+)"}},
      {.names = {"deepseek-coder"},
       .patterns = {line_break, R"(\s?\p{L}+)", R"(\s?\p{P}+)", asian, kDigit}},
      {.names = {"deepseek-v3", "hunyuan-dense", "joyai-llm"},
       .patterns = {kThreeDigits, R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)", words + kSpaceRuns}},
  };
}

std::vector<Family> families() {
  const std::string gpt2(kGpt2Pattern);
  const std::string llama3 = words_by_letters(R"(\p{L})", kThreeDigits);
  const std::string qwen2 = words_by_letters(R"(\p{L})", kDigit);
  const std::string o200k = words_by_case(std::string(kContraction) + "?", kThreeDigits);
  std::vector<Family> all{
      {.names = {"gpt-2", "phi-2", "roberta-bpe", "granite-docling", "exaone4", "mellum"},
       .patterns = {gpt2}},
      {.names = {"mpt", "olmo"}, .patterns = {gpt2}, .nfc = true},
      {.names = {"modern-bert"}, .patterns = {gpt2}, .is_framed_as_bert = true, .nfc = true},
      {.names = {"smollm", "starcoder", "refact", "codeshell", "command-r", "exaone"},
       .patterns = {kDigit, gpt2}},
      {.names = {"falcon"}, .patterns = {std::string(kPunctuationClass) + "+", gpt2, "[0-9]{3}"}},
      {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "lfm2"},
       .patterns = {llama3},
       .ignore_merges = true,
       .adds_bos = true},
      {.names = {"smaug-bpe", "glm4", "glm5"}, .patterns = {llama3}, .ignore_merges = true},
      {.names = {"dbrx", "chatglm-bpe"}, .patterns = {llama3}},
      {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {qwen2}, .nfc = true},
      {.names = {"stablelm2", "hunyuan", "solar-open"}, .patterns = {qwen2}},
      {.names = {"laguna"}, .joins_next = R"((?:\r?\n)+)", .patterns = {qwen2}},
      {.names = {"qwen35"}, .patterns = {words_by_letters(R"(\p{L}\p{M})", kDigit)}, .nfc = true},
      {.names = {"tekken", "pixtral"},
       .patterns = {words_by_case("", kDigit)},
       .ignore_merges = true,
       .adds_bos = true},
      // Digits are grouped in threes from the right.
      {.names = {"tekken-num3"},
       .patterns = {words_by_case("", R"(\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))|\p{N}{1,2})")},
       .ignore_merges = true,
       .adds_bos = true},
      {.names = {"gpt-4o", "llama4", "granite-embed-multi-97m"},
       .patterns = {o200k},
       .ignore_merges = true},
      {.names = {"minimax-m2"}, .patterns = {o200k}},
      {.names = {"kimi-k2"}, .patterns = {std::string(kKimiPattern)}, .is_tiktoken = true},
  };
  std::ranges::move(deepseek_families(), std::back_inserter(all));
  return all;
}

// Old files name no pre-tokenizer, and Ollama's converter says "default" for all but a few.
constexpr std::pair<std::string_view, std::string_view> kNamesByArchitecture[]{
    {"gpt2", "gpt-2"},
    {"gptoss", "gpt-4o"},
    {"gpt-oss", "gpt-4o"},
    {"qwen2", "qwen2"},
    {"qwen3", "qwen2"},
    {"qwen3moe", "qwen2"},
    {"qwen3next", "qwen2"},
    {"qwen35", "qwen35"},
    {"qwen35moe", "qwen35"},
    {"mistral3", "tekken"},
    {"nemotron_h", "tekken"},
    {"nemotron_h_moe", "tekken"},
    {"lfm2", "lfm2"},
    {"lfm2moe", "lfm2"},
    {"laguna", "laguna"},
    {"olmo2", "dbrx"},
    {"olmo3", "dbrx"},
    {"qwen4exp", "qwen35"},
    {"deepseek32", "deepseek-v3"},
    {"glm-dsa", "glm4"},
    {"minimax-m3", "minimax-m2"},
};
constexpr std::pair<std::string_view, std::string_view> kNamesByToken[]{
    {"<|start_header_id|>", "llama-bpe"}, {"[TOOL_CALLS]", "tekken"}, {"<|im_middle|>", "kimi-k2"}};

std::string pre_tokenizer_name(const GgufMetadata& file) {
  const std::string architecture = file.string("general.architecture").value_or("");
  // Ollama takes OLMo 3's pattern for Llama 3's, which would add a BOS.
  std::string named = file.string("tokenizer.ggml.pre").value_or("default");
  const bool is_mistaken = architecture.starts_with("olmo") && named == "llama-bpe";
  if (named != "default" && !is_mistaken) return named;
  for (const auto& [known, name] : kNamesByArchitecture) {
    if (known == architecture) return std::string(name);
  }
  const auto* tokens = file.strings("tokenizer.ggml.tokens");
  for (const auto& [token, name] : kNamesByToken) {
    if (tokens != nullptr && std::ranges::count(*tokens, token) > 0) return std::string(name);
  }
  fail(
      "{} does not name its pre-tokenizer, so text would be split otherwise than in training. "
      "Convert the model again, or use its safetensors.",
      file.file_name());
}

}  // namespace

Family find_family(const GgufMetadata& file) {
  const std::string name = pre_tokenizer_name(file);
  for (Family& family : families()) {
    if (std::ranges::count(family.names, name) > 0) return std::move(family);
  }
  fail(
      "{} uses the pre-tokenizer '{}', which is not supported. Use the model's safetensors, "
      "whose tokenizer.json spells it out.",
      file.file_name(), printable(name));
}

}  // namespace tandem::gguf_tokenizer
