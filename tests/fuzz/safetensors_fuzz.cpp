#include <array>

#include "formats/safetensors.h"
#include "fuzz/model_checks.h"
#include "support/files.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tandem;
  // The models of seeds.py.
  static constexpr std::array kConfigs{
      R"({"model_type": "llama", "vocab_size": 2, "hidden_size": 4, "intermediate_size": 4,
          "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1,
          "tie_word_embeddings": true})",
      R"({"model_type": "gpt2", "vocab_size": 2, "n_embd": 2, "n_layer": 1, "n_head": 1,
          "n_positions": 2})"};
  static testing::TempDir folder;

  std::vector<TensorList> files;
  fuzz::passes_or_names("model", [&] {
    files.push_back({"model", parse_safetensors(std::as_bytes(std::span(data, size)), "model")});
  });
  if (files.empty()) return 0;
  for (const char* config : kConfigs) {
    fuzz::passes_or_names("model", [&] {
      ModelDefinition definition(JsonValue::parse(config, "model"), fuzz::no_files);
      definition.set_tensors(files);
      fuzz::check_extents(definition, size);
      folder.write("config.json", config);
      folder.write("model.safetensors", {reinterpret_cast<const char*>(data), size});
      fuzz::decode_everything(folder.path());
    });
  }
  return 0;
}
