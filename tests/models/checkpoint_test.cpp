#include "models/checkpoint.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "support/errors.h"
#include "support/files.h"
#include "support/model_files.h"

namespace tandem::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// The shapes below are those of gguf::model_keys, with a vocabulary of 3.

Shapes llama_in_transformers() {
  Shapes shapes{{"model.embed_tokens.weight", {3, 8}}, {"model.norm.weight", {8}}};
  const Shapes layer{
      {"input_layernorm", {8}},     {"post_attention_layernorm", {8}}, {"self_attn.q_proj", {8, 8}},
      {"self_attn.k_proj", {8, 8}}, {"self_attn.v_proj", {8, 8}},      {"self_attn.o_proj", {8, 8}},
      {"mlp.gate_proj", {12, 8}},   {"mlp.up_proj", {12, 8}},          {"mlp.down_proj", {8, 12}}};
  for (const auto& [name, shape] : layer) shapes["model.layers.0." + name + ".weight"] = shape;
  return shapes;
}

Shapes llama_in_gguf() {
  Shapes shapes{{"token_embd.weight", {3, 8}}, {"output_norm.weight", {8}}};
  const Shapes layer{{"attn_norm", {8}},    {"ffn_norm", {8}},   {"attn_q", {8, 8}},
                     {"attn_k", {8, 8}},    {"attn_v", {8, 8}},  {"attn_output", {8, 8}},
                     {"ffn_gate", {12, 8}}, {"ffn_up", {12, 8}}, {"ffn_down", {8, 12}}};
  for (const auto& [name, shape] : layer) shapes["blk.0." + name + ".weight"] = shape;
  return shapes;
}

std::string config_with(const std::string& keys) {
  return R"({"model_type":"llama","vocab_size":3,"hidden_size":8,"intermediate_size":12,)"
         R"("num_hidden_layers":1,"num_attention_heads":2,"tie_word_embeddings":true)" +
         keys + "}";
}

std::vector<float> row_of(const Tensor& tensor, int64_t index) {
  std::vector<float> values(tensor.columns);
  decode_row(tensor.type, tensor.row(index), values);
  return values;
}

bool uses(const Checkpoint& checkpoint, const std::string& name) {
  return std::ranges::count(checkpoint.weights_in_use(), name, &WeightSpec::name) > 0;
}

class CheckpointTest : public ::testing::Test {
 protected:
  std::unique_ptr<Checkpoint> open_folder(const Shapes& shapes, const std::string& keys = "",
                                          const std::map<std::string, float>& firsts = {}) {
    folder.write("config.json", config_with(keys));
    folder.write("model.safetensors", safetensors_file(shapes, firsts));
    return Checkpoint::open(folder.path());
  }

  std::unique_ptr<Checkpoint> open_gguf(const std::string& architecture, const Shapes& shapes) {
    return Checkpoint::open(
        folder.write("m.gguf", gguf::file(gguf::model_keys(architecture), shapes)));
  }

  std::string open_error(const std::string& name = "") {
    return error_of([&] { return Checkpoint::open(folder.path() / name); });
  }

  TempDir folder;
};

TEST_F(CheckpointTest, ATensorOutlivesItsCheckpoint) {
  const Tensor down = open_folder(llama_in_transformers())->read("blk.0.ffn_down.weight");
  EXPECT_EQ(down.name, "model.layers.0.mlp.down_proj.weight");
  EXPECT_EQ(down.rows, 8);
  EXPECT_EQ(row_of(down, 7).back(), 95);
}

TEST_F(CheckpointTest, AStoredOutputIsUsedOnlyIfItDiffersFromTheEmbedding) {
  Shapes both = with(llama_in_transformers(), {{"lm_head.weight", {3, 8}}});
  EXPECT_FALSE(uses(*open_folder(both), "output.weight"));
  EXPECT_TRUE(uses(*open_folder(both, "", {{"lm_head.weight", 5}}), "output.weight"));
  both.erase("model.embed_tokens.weight");
  EXPECT_EQ(open_folder(both)->read("token_embd.weight").name, "lm_head.weight");
}

TEST_F(CheckpointTest, TensorsHaveToBeExactlyThoseOfTheConfiguration) {
  const auto error = [&](const Shapes& changes, const std::string& keys) {
    return error_of([&] { return open_folder(with(llama_in_transformers(), changes), keys); });
  };
  EXPECT_EQ(error({{"model.layers.0.self_attn.rotary_emb.inv_freq", {2}}}, ""), "no error");
  EXPECT_THAT(error({}, R"(,"tie_word_embeddings":false)"), HasSubstr("'lm_head.weight', which"));
  EXPECT_THAT(error({}, R"(,"mlp_bias":true)"), HasSubstr("mlp.gate_proj.bias', which"));
  EXPECT_THAT(error({}, R"(,"model_type":"qwen2","num_key_value_heads":2)"),
              HasSubstr("q_proj.bias', which the weights lack"));
  EXPECT_THAT(error({{"model.layers.0.self_attn.q_proj.bias", {8}}}, ""),
              HasSubstr("q_proj.bias' has no place"));
  EXPECT_THAT(error({{"model.layers.1.input_layernorm.weight", {8}}}, ""),
              HasSubstr("layers.1.input_layernorm.weight' has no place"));
  EXPECT_THAT(error({{"model.layers.0.mlp.up_proj.weight", {8, 12}}}, ""),
              HasSubstr("has shape [8, 12], but the configuration calls for [12, 8]"));
}

TEST_F(CheckpointTest, AWeightOfAnotherTypeIsRefusedByName) {
  std::string bytes = safetensors_file(llama_in_transformers());
  bytes.replace(bytes.find("F32"), 3, "I32");
  folder.write("config.json", config_with(""));
  folder.write("model.safetensors", bytes);
  EXPECT_THAT(open_error(), HasSubstr("'model.embed_tokens.weight' has type I32"));
}

TEST_F(CheckpointTest, ShardsAreJoinedAndAMissingOneIsNamed) {
  Shapes rest = llama_in_transformers();
  Shapes norm;
  norm.insert(rest.extract("model.norm.weight"));
  folder.write("config.json", config_with(""));
  folder.write("model.safetensors.index.json", R"({"weight_map":{"x":"a.st","y":"b.st"}})");
  folder.write("a.st", safetensors_file(rest));
  EXPECT_THAT(open_error(), HasSubstr("b.st: cannot open it"));
  folder.write("b.st", safetensors_file(llama_in_transformers()));
  EXPECT_THAT(open_error(), HasSubstr("is also in"));
  folder.write("b.st", safetensors_file(norm));
  EXPECT_EQ(Checkpoint::open(folder.path())->read("output_norm.weight").file.filename(), "b.st");
}

TEST_F(CheckpointTest, Gpt2IsTransposedAndItsFusedProjectionSplit) {
  Shapes shapes{{"wte.weight", {3, 8}}, {"wpe.weight", {5, 8}}, {"h.0.attn.bias", {1, 1, 5, 5}}};
  const Shapes biased{{"ln_f", {8}},
                      {"h.0.ln_1", {8}},
                      {"h.0.ln_2", {8}},
                      {"h.0.attn.c_attn", {8, 24}},
                      {"h.0.attn.c_proj", {8, 8}},
                      {"h.0.mlp.c_fc", {8, 32}},
                      {"h.0.mlp.c_proj", {32, 8}}};
  for (const auto& [name, shape] : biased) {
    shapes[name + ".weight"] = shape;
    shapes[name + ".bias"] = {shape.back()};
  }
  const auto model = open_folder(shapes, R"(,"model_type":"gpt2","n_positions":5)");
  EXPECT_THAT(row_of(model->read("blk.0.attn_v.weight"), 7),
              ElementsAre(23, 47, 71, 95, 119, 143, 167, 191));
  EXPECT_THAT(row_of(model->read("blk.0.attn_k.bias"), 0),
              ElementsAre(8, 9, 10, 11, 12, 13, 14, 15));
  EXPECT_EQ(row_of(model->read("blk.0.ffn_down.weight"), 2).at(31), 31 * 8 + 2);
  EXPECT_EQ(row_of(model->read("position_embd.weight"), 4).at(0), 32);
  EXPECT_FALSE(uses(*model, "blk.0.attn_qkv.weight"));
}

TEST_F(CheckpointTest, OnlyLlamasGgufHasItsRotaryHalvesPutBack) {
  const Shapes shapes =
      with(llama_in_gguf(),
           {{"blk.0.attn_q.bias", {8}}, {"blk.0.attn_k.bias", {8}}, {"blk.0.attn_v.bias", {8}}});
  const auto llama = open_gguf("llama", with(shapes, {{"rope_freqs.weight", {2}}}));
  EXPECT_THAT(row_of(llama->read("blk.0.attn_k.bias"), 0), ElementsAre(0, 2, 1, 3, 4, 6, 5, 7));
  EXPECT_EQ(row_of(llama->read("blk.0.attn_q.weight"), 5).at(0), 6 * 8);
  EXPECT_EQ(row_of(llama->read("blk.0.attn_v.weight"), 5).at(0), 5 * 8);
  EXPECT_TRUE(uses(*llama, "rope_freqs.weight"));
  EXPECT_EQ(row_of(open_gguf("qwen2", shapes)->read("blk.0.attn_q.weight"), 5).at(0), 5 * 8);
}

TEST_F(CheckpointTest, AGgufTensorThatWeWouldNotUseIsRefused) {
  const Shapes shapes = with(llama_in_gguf(), {{"blk.0.ffn_gate_inp.weight", {2, 8}}});
  EXPECT_THAT(error_of([&] { return open_gguf("llama", shapes); }),
              HasSubstr("m.gguf: the tensor 'blk.0.ffn_gate_inp.weight' has no place"));
}

TEST_F(CheckpointTest, ASplitGgufOpensFromAnyPartButNotUnderAnotherName) {
  const auto part = [](uint32_t number) {
    return gguf::Keys{{"split.no", gguf::u32(number)}, {"split.count", gguf::u32(2)}};
  };
  const std::string first = gguf::file(with(gguf::model_keys("llama"), part(0)));
  folder.write("m-00001-of-00002.gguf", first);
  EXPECT_THAT(open_error("m-00001-of-00002.gguf"), HasSubstr("00002-of-00002.gguf: cannot open"));
  const auto second = folder.write("m-00002-of-00002.gguf", gguf::file(part(1), llama_in_gguf()));
  EXPECT_EQ(Checkpoint::open(second)->info().vocab_size, 3);
  folder.write("renamed.gguf", first);
  EXPECT_THAT(open_error("renamed.gguf"), HasSubstr("Keep the names NAME-00001-of-00002.gguf"));
}

TEST_F(CheckpointTest, AConfigurationSavedOnWindowsIsRead) {
  folder.write("config.json", "\xEF\xBB\xBF" + config_with("\r\n") + "\r\n");
  folder.write("model.safetensors", safetensors_file(llama_in_transformers()));
  EXPECT_EQ(open_error(), "no error");
}

TEST_F(CheckpointTest, TheWrongKindOfPathGetsTheRightAdvice) {
  EXPECT_THAT(open_error(), HasSubstr("has no config.json"));
  EXPECT_THAT(open_error("model.safetensors"), HasSubstr("Name the folder"));
  folder.write("config.json", config_with(""));
  folder.write("pytorch_model.bin", "");
  EXPECT_THAT(open_error(), HasSubstr("pickled weights are not supported"));
  ASSERT_EQ(::mkfifo((folder.path() / "generation_config.json").c_str(), 0600), 0);
  EXPECT_THAT(open_error(), HasSubstr("generation_config.json: not a regular file"));
  folder.write("adapter_config.json", "{}");
  EXPECT_THAT(open_error(), HasSubstr("LoRA"));
  folder.write("ggufs/a.gguf", "");
  EXPECT_THAT(open_error("ggufs"), HasSubstr("To use a.gguf, name that file"));
}

}  // namespace
}  // namespace tandem::testing
