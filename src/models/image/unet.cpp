// Stable Diffusion's UNet: resnets and transformers on the way down, and again on the way up, where
// each also gets a skip connection from its counterpart.

#include "models/image/image_models.h"

namespace tandem {
namespace {

constexpr float kLayerNormEpsilon = 1e-5F;
constexpr float kTransformerEpsilon = 1e-6F;

struct Transformers {
  Recorder& g;
  ModelBuilder& m;
  int groups;
  Value prompt;

  [[nodiscard]] Value attention(Value x, Value source, const std::string& at, int heads) const {
    const int64_t width = g.width(x);
    const Value q = dense(m, x, at + "to_q", width);
    const Value k = dense(m, source, at + "to_k", width);
    const Value v = dense(m, source, at + "to_v", width);
    return dense(m, g.attention(q, k, v, heads, Mask::none()), at + "to_out.0", width);
  }

  [[nodiscard]] Value transformer(Value input, const std::string& outer, int heads) const {
    const int64_t width = g.width(input);
    const std::string at = outer + "transformer_blocks.0.";
    Value x = group_norm(m, input, outer + "norm", groups, kTransformerEpsilon);
    x = dense(m, x, outer + "proj_in", width);

    Value h = layer_norm(m, x, at + "norm1", {kLayerNormEpsilon});
    x = x + attention(h, h, at + "attn1.", heads);
    h = layer_norm(m, x, at + "norm2", {kLayerNormEpsilon});
    x = x + attention(h, prompt, at + "attn2.", heads);

    h = layer_norm(m, x, at + "norm3", {kLayerNormEpsilon});
    const Value gate =
        g.activate(dense_half(m, h, at + "ff.net.0.proj", 4 * width, 1), TANDEM_GELU_ERF);
    h = gate * dense_half(m, h, at + "ff.net.0.proj", 4 * width, 0);
    x = x + dense(m, h, at + "ff.net.2", width);
    return input + dense(m, x, outer + "proj_out", width);
  }
};

Value embed_time(Recorder& g, ModelBuilder& m, const UnetInputs& inputs) {
  Value time = inputs.time;
  const int64_t width = g.width(time);
  if (inputs.guidance) time = time + dense(m, *inputs.guidance, "time_embedding.cond_proj", width);
  time = g.activate(dense(m, time, "time_embedding.linear_1", 4 * width), TANDEM_SILU);
  return g.activate(dense(m, time, "time_embedding.linear_2", 4 * width), TANDEM_SILU);
}

}  // namespace

Value record_unet(Recorder& g, ModelBuilder& m, const UnetConfig& config,
                  const UnetInputs& inputs) {
  const ResnetBlocks blocks{g, m, config.groups, config.epsilon, embed_time(g, m, inputs)};
  const Transformers transformers{g, m, config.groups, inputs.prompt};
  const size_t levels = config.levels.size();

  Value x = convolve(m, inputs.latents, "conv_in", config.levels.front().width);
  std::vector<Value> skips{x};
  for (size_t index = 0; index < levels; ++index) {
    const UnetConfig::Level& level = config.levels[index];
    const std::string at = indexed("down_blocks", index);
    for (int i = 0; i < config.resnets; ++i) {
      x = blocks.resnet(x, indexed(at + "resnets", i), level.width);
      if (level.attends_down)
        x = transformers.transformer(x, indexed(at + "attentions", i), level.heads);
      skips.push_back(x);
    }
    if (index + 1 == levels) break;
    x = convolve(m, x, at + "downsamplers.0.conv", level.width, Stride::halving(g.extent(x)));
    skips.push_back(x);
  }

  if (config.has_middle) {
    const UnetConfig::Level& level = config.levels.back();
    x = blocks.resnet(x, "mid_block.resnets.0.", level.width);
    x = transformers.transformer(x, "mid_block.attentions.0.", level.heads);
    x = blocks.resnet(x, "mid_block.resnets.1.", level.width);
  }

  for (size_t index = 0; index < levels; ++index) {
    const UnetConfig::Level& level = config.levels[levels - 1 - index];
    const std::string at = indexed("up_blocks", index);
    for (int i = 0; i <= config.resnets; ++i) {
      x = blocks.resnet(g.concatenate(x, skips.back()), indexed(at + "resnets", i), level.width);
      skips.pop_back();
      if (level.attends_up)
        x = transformers.transformer(x, indexed(at + "attentions", i), level.heads);
    }
    if (index + 1 == levels) break;
    x = convolve(m, x, at + "upsamplers.0.conv", level.width,
                 Stride::doubling_to(g.extent(skips.back())));
  }
  return convolve(m, blocks.normed(x, "conv_norm_out"), "conv_out", config.channels);
}

}  // namespace tandem
