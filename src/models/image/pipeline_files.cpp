#include "models/image/pipeline_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"

namespace tandem::pipeline {
namespace {

constexpr std::string_view kOwnWeights[]{"diffusion_pytorch_model.fp16.safetensors",
                                         "diffusion_pytorch_model.safetensors"};
constexpr std::string_view kTransformersWeights[]{"model.fp16.safetensors", "model.safetensors"};

std::string weights_below(const std::string& folder, const HasFile& has, const std::string& model) {
  for (const auto* names : {&kOwnWeights, &kTransformersWeights}) {
    for (const std::string_view name : *names) {
      if (std::string path = folder + std::string(name); has(path)) return path;
    }
  }
  fail(
      "{} has no weights in one safetensors file{}, and other formats are not supported. Save it "
      "again with diffusers' save_pretrained.",
      model, folder.empty() ? "" : " under " + folder);
}

}  // namespace

bool is_at(const std::filesystem::path& folder) { return is_listed(folder / kIndex); }

bool is_among(const HasFile& has) {
  return has(kIndex) || (has("config.json") && std::ranges::any_of(kOwnWeights, has));
}

Files files_among(const HasFile& has, const std::string& model) {
  if (!has(kIndex)) return {{"config.json"}, {weights_below("", has, model)}};
  Files files{{std::string(kIndex), std::string(kSchedulerFile)}, {}};
  for (const std::string folder : {"text_encoder/", "vae/", "unet/"}) {
    files.small.push_back(folder + "config.json");
    files.weights.push_back(weights_below(folder, has, model));
  }
  if (has("tokenizer/vocab.json")) {
    files.small.insert(files.small.end(), {"tokenizer/vocab.json", "tokenizer/merges.txt"});
  } else {
    files.small.emplace_back("tokenizer/tokenizer.json");
  }
  for (const char* name :
       {"tokenizer/special_tokens_map.json", "tokenizer/tokenizer_config.json"}) {
    if (has(name)) files.small.emplace_back(name);
  }
  return files;
}

bool is_complete(const HasFile& has) {
  try {
    return is_among(has) && std::ranges::all_of(files_among(has, "").small, has);
  } catch (const Error&) {
    return false;
  }
}

std::filesystem::path weights_in(const std::filesystem::path& folder) {
  const auto has = [&](std::string_view name) { return is_listed(folder / name); };
  return folder / weights_below("", has, folder.string());
}

}  // namespace tandem::pipeline
