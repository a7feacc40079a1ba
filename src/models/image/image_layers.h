#pragma once

#include "models/builder/weight_loader.h"
#include "models/layers/norm.h"

// The layers of image models. Their weights stay in the types that the file has, and a bias is used
// wherever there is one.
namespace tandem {

// Holds one network's weights. A recording for a new image size finds them already loaded.
class ImageWeights {
 public:
  ImageWeights(const std::filesystem::path& file, WeightStore& store);

  ModelBuilder& builder() { return builder_; }
  // Call this after the first recording. An unused tensor belongs to a layer that we lack.
  void check_all_used();

 private:
  WeightFiles files_;
  TensorList list_;
  WeightLoader loader_;
  ModelBuilder builder_;
};

const Weight& image_table(const Scope& m, const std::string& name, int64_t rows, int64_t width);
Value dense(const Scope& m, Value x, const std::string& name, int64_t width);
// Multiplies by one half of a layer that is twice as wide.
Value dense_half(const Scope& m, Value x, const std::string& name, int64_t width, int half);
Value convolve(const Scope& m, Value x, const std::string& name, int64_t width,
               std::optional<Stride> stride = std::nullopt);
Value group_norm(const Scope& m, Value x, const std::string& name, int groups, float epsilon);

// Returns a prefix such as "down_blocks.2.".
std::string indexed(const std::string& list, size_t index);

}  // namespace tandem
