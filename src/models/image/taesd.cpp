// TAESD, a small autoencoder of convolutions alone. Its layers are named by their place in a list,
// in which those without weights count too.

#include "models/image/image_models.h"

namespace tandem {
namespace {

Value block(Recorder& g, ModelBuilder& m, Value x, const std::string& name) {
  const int64_t width = g.width(x);
  Value h = g.activate(convolve(m, x, name + ".conv.0", width), TANDEM_RELU);
  h = g.activate(convolve(m, h, name + ".conv.2", width), TANDEM_RELU);
  return g.activate(x + convolve(m, h, name + ".conv.4", width), TANDEM_RELU);
}

}  // namespace

Value record_taesd_encoder(Recorder& g, ModelBuilder& m, const AutoencoderConfig& config, Value x) {
  int layer = 0;
  const auto next = [&] { return "encoder.layers." + std::to_string(layer++); };
  for (const AutoencoderConfig::Level& level : config.levels) {
    const Stride stride = layer == 0 ? Stride::same(g.extent(x)) : Stride::halving(g.extent(x));
    x = convolve(m, x, next(), level.width, stride);
    for (int i = 0; i < level.encoder_blocks; ++i) x = block(g, m, x, next());
  }
  return convolve(m, x, next(), config.channels);
}

Value record_taesd_decoder(Recorder& g, ModelBuilder& m, const AutoencoderConfig& config, Value x) {
  int layer = 0;
  const auto next = [&] { return "decoder.layers." + std::to_string(layer++); };
  x = g.activate(convolve(m, x, next(), config.levels.back().width), TANDEM_RELU);
  ++layer;
  for (size_t index = config.levels.size(); index-- > 0;) {
    for (int i = 0; i < config.levels[index].decoder_blocks; ++i) x = block(g, m, x, next());
    if (index == 0) break;
    ++layer;
    x = convolve(m, x, next(), g.width(x), Stride::doubling(g.extent(x)));
  }
  return convolve(m, x, next(), 3);
}

}  // namespace tandem
