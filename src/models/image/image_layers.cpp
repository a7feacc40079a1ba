#include "models/image/image_layers.h"

#include "base/error.h"
#include "runtime/packs/weight_import.h"

namespace tandem {

Tensor ImageLayers::read(const std::string& name, std::vector<int64_t> shape) {
  used_.insert(name);
  return file_.shaped(name, std::move(shape));
}

const Vector* ImageLayers::vector(const std::string& name, int64_t size, int part, int parts) {
  const Vector*& kept = vectors_[{name, part}];
  if (kept == nullptr) {
    const std::vector<float> values = read_vector(read(name, {size * parts}));
    kept = &store_.add_vector(std::span(values).subspan(part * size, size));
  }
  return kept;
}

const Vector* ImageLayers::bias(const std::string& layer, int64_t size, int part, int parts) {
  return file_.has(layer + ".bias") ? vector(layer + ".bias", size, part, parts) : nullptr;
}

const Weight& ImageLayers::table(const std::string& name, int64_t rows, int64_t width) {
  const Weight*& kept = matrices_[{name, 0}];
  if (kept == nullptr) {
    const Tensor tensor = read(name + ".weight", {rows, width});
    kept = &import_matrix(store_, tensor, tensor.type);
  }
  return *kept;
}

Value ImageLayers::linear_part(Value x, const std::string& name, int64_t width, int part,
                               int parts) {
  const Weight*& kept = matrices_[{name, part}];
  if (kept == nullptr) {
    Tensor tensor = read(name + ".weight", {width * parts, x.recorder->width(x)});
    tensor.data = {tensor.data, tensor.row(part * width)};
    tensor.rows = width;
    kept = &import_matrix(store_, tensor, tensor.type);
  }
  return x.recorder->linear(x, {kept, bias(name, width, part, parts)});
}

Value ImageLayers::linear(Value x, const std::string& name, int64_t width) {
  return linear_part(x, name, width, 0, 1);
}

Value ImageLayers::linear_half(Value x, const std::string& name, int64_t width, int half) {
  return linear_part(x, name, width, half, 2);
}

Value ImageLayers::convolve(Value x, const std::string& name, int64_t width) {
  return convolve(x, name, width, Stride::same(x.recorder->extent(x)));
}

Value ImageLayers::convolve(Value x, const std::string& name, int64_t width, Stride stride) {
  const Weight*& kept = matrices_[{name, 0}];
  if (kept == nullptr) {
    kept =
        &import_convolution(store_, read(name + ".weight", {width, x.recorder->width(x), 3, 3}), 9);
  }
  return x.recorder->convolve(x, {kept, bias(name, width)}, stride);
}

Norm ImageLayers::norm(Value x, const std::string& name, float epsilon) {
  const int64_t width = x.recorder->width(x);
  return {vector(name + ".weight", width), epsilon, vector(name + ".bias", width)};
}

Value ImageLayers::layer_norm(Value x, const std::string& name, float epsilon) {
  return x.recorder->layer_norm(x, norm(x, name, epsilon));
}

Value ImageLayers::group_norm(Value x, const std::string& name, int groups, float epsilon) {
  return x.recorder->group_norm(x, norm(x, name, epsilon), groups);
}

void ImageLayers::check_all_used() const {
  for (const StoredTensor& tensor : file_.tensors()) {
    if (used_.contains(tensor.name) || tensor.name.ends_with("position_ids")) continue;
    fail("{}: its settings have no place for the tensor '{}'. Use the file that goes with them.",
         path_.string(), printable(tensor.name));
  }
}

std::string indexed(const std::string& list, size_t index) {
  return fmt::format("{}.{}.", list, index);
}

}  // namespace tandem
