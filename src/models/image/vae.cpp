// Stable Diffusion's autoencoder: levels of resnets, with one attention at the smallest.

#include "models/image/image_models.h"

namespace tandem {
namespace {

constexpr float kEpsilon = 1e-6F;

Value middle(const ResnetBlocks& blocks, Value x, const std::string& side) {
  ModelBuilder& m = blocks.m;
  const auto width = static_cast<int>(blocks.g.width(x));
  x = blocks.resnet(x, side + "mid_block.resnets.0.", width);

  const std::string at = side + "mid_block.attentions.0.";
  const bool has_old_names = m.has(at + "query");
  const Value h = group_norm(m, x, at + "group_norm", blocks.groups, kEpsilon);
  const Value q = dense(m, h, at + (has_old_names ? "query" : "to_q"), width);
  const Value k = dense(m, h, at + (has_old_names ? "key" : "to_k"), width);
  const Value v = dense(m, h, at + (has_old_names ? "value" : "to_v"), width);
  x = x + dense(m, blocks.g.attention(q, k, v, 1, Mask::none()),
                at + (has_old_names ? "proj_attn" : "to_out.0"), width);
  return blocks.resnet(x, side + "mid_block.resnets.1.", width);
}

}  // namespace

Value record_vae_encoder(Recorder& g, ModelBuilder& m, const AutoencoderConfig& config, Value x) {
  const ResnetBlocks blocks{g, m, config.groups, kEpsilon, std::nullopt};
  x = convolve(m, x, "encoder.conv_in", config.levels.front().width);
  for (size_t index = 0; index < config.levels.size(); ++index) {
    const AutoencoderConfig::Level& level = config.levels[index];
    const std::string at = indexed("encoder.down_blocks", index);
    for (int i = 0; i < level.encoder_blocks; ++i)
      x = blocks.resnet(x, indexed(at + "resnets", i), level.width);
    if (index + 1 == config.levels.size()) break;
    x = convolve(m, x, at + "downsamplers.0.conv", level.width,
                 Stride::halving_padded_after(g.extent(x)));
  }
  x = blocks.normed(middle(blocks, x, "encoder."), "encoder.conv_norm_out");
  x = convolve(m, x, "encoder.conv_out", int64_t{2} * config.channels);
  return dense(m, x, "quant_conv", g.width(x));
}

Value record_vae_decoder(Recorder& g, ModelBuilder& m, const AutoencoderConfig& config, Value x) {
  const ResnetBlocks blocks{g, m, config.groups, kEpsilon, std::nullopt};
  x = dense(m, x, "post_quant_conv", config.channels);
  x = middle(blocks, convolve(m, x, "decoder.conv_in", config.levels.back().width), "decoder.");
  for (size_t index = 0; index < config.levels.size(); ++index) {
    const AutoencoderConfig::Level& level = config.levels[config.levels.size() - 1 - index];
    const std::string at = indexed("decoder.up_blocks", index);
    for (int i = 0; i < level.decoder_blocks; ++i)
      x = blocks.resnet(x, indexed(at + "resnets", i), level.width);
    if (index + 1 == config.levels.size()) break;
    x = convolve(m, x, at + "upsamplers.0.conv", level.width, Stride::doubling(g.extent(x)));
  }
  return convolve(m, blocks.normed(x, "decoder.conv_norm_out"), "decoder.conv_out", 3);
}

}  // namespace tandem
