#include "models/image/image_layers.h"

namespace tandem {

ImageWeights::ImageWeights(const std::filesystem::path& file, WeightStore& store)
    : list_(files_.add_safetensors(file)),
      loader_(files_, {}, store),
      builder_({}, TensorMap({&list_, 1}, file.string()), loader_) {}

void ImageWeights::check_all_used() {
  builder_.tensors().skip_suffix("position_ids");
  builder_.tensors().refuse_unclaimed("an image model");
}

const Weight& image_table(const Scope& m, const std::string& name, int64_t rows, int64_t width) {
  return *m.load(m.module(name, {rows, width}), Role::matrix).weight;
}

Value dense(const Scope& m, Value x, const std::string& name, int64_t width) {
  return m.linear(x, name, width, Bias::if_stored);
}

Value dense_half(const Scope& m, Value x, const std::string& name, int64_t width, int half) {
  const Module both = m.module(name, {2 * width, x.width()}, Bias::if_stored);
  return m.linear(x, m.part(both, fmt::format("{}.half{}", name, half), half * width, width));
}

Value convolve(const Scope& m, Value x, const std::string& name, int64_t width,
               std::optional<Stride> stride) {
  Recorder& g = *x.recorder;
  const Module kernel = m.module(name, {width, x.width(), 3, 3}, Bias::if_stored);
  return g.convolve(x, m.load(kernel, Role::convolution),
                    stride.value_or(Stride::same(g.extent(x))));
}

Value group_norm(const Scope& m, Value x, const std::string& name, int groups, float epsilon) {
  return x.recorder->group_norm(x, norm_weights(m, name, x.width(), {epsilon}, Bias::yes), groups);
}

std::string indexed(const std::string& list, size_t index) {
  return fmt::format("{}.{}.", list, index);
}

}  // namespace tandem
