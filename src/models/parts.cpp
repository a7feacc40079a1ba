#include "models/parts.h"

#include <cmath>

#include "base/error.h"
#include "models/rope.h"
#include "runtime/weight_import.h"

namespace tandem {

std::string layer_prefix(int layer) { return fmt::format("blk.{}.", layer); }

const Weight& Parts::matrix(const std::string& name) {
  const Weight*& weight = matrices_[name];
  if (weight == nullptr) {
    const Tensor tensor = checkpoint_.read(name + ".weight");
    weight = &import_matrix(store_, tensor, policy_.type_for(name + ".weight", tensor.type));
  }
  return *weight;
}

const Vector* Parts::vector_if_present(const std::string& name) {
  return checkpoint_.has(name) ? &store_.add_vector(read_vector(checkpoint_.read(name))) : nullptr;
}

Linear Parts::linear(const std::string& name) {
  return {&matrix(name), vector_if_present(name + ".bias")};
}

Norm Parts::norm(const std::string& name) {
  return {&store_.add_vector(read_vector(checkpoint_.read(name + ".weight"))),
          config().norm_epsilon, vector_if_present(name + ".bias")};
}

Value Parts::rope_table(Recorder& g) {
  std::vector<float> frequencies = rope_frequencies(config());
  if (has("rope_freqs")) {
    const Tensor tensor = checkpoint_.read("rope_freqs.weight");
    const std::vector<float> divisors = read_vector(tensor);
    for (size_t i = 0; i < frequencies.size(); ++i) {
      if (divisors[i] <= 0) {
        fail("{}: tensor '{}' holds the divisor {}, so the file is damaged. Download it again.",
             tensor.file.string(), tensor.name, divisors[i]);
      }
      frequencies[i] /= divisors[i];
    }
  }
  return g.rope_table(store_.add_vector(frequencies), rope_amplitude(config().rope_scaling));
}

tandem_activation Parts::activation() const {
  return config().activation == Activation::silu ? TANDEM_SILU : TANDEM_GELU_TANH;
}

Value Parts::self_attention(Recorder& g, int layer, Value q, Value k, Value v) {
  const KeySource keys =
      g.cache(k, v, state_.add_paged_kv(kv_type_, config().kv_heads, config().head_dim));
  return g.attention(q, keys, Mask::last(config().windows[layer]),
                     1 / std::sqrt(static_cast<float>(config().head_dim)));
}

}  // namespace tandem
