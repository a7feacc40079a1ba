#pragma once

#include <map>
#include <set>
#include <string>

#include "formats/tensor_file.h"
#include "runtime/graph/recorder.h"

namespace tandem {

// What an image model's file builds with: layers by their names in its checkpoint, without
// ".weight". A weight is loaded when it is first used, in the type that the file has. A bias is
// picked up wherever there is one, and a tensor of the wrong shape is an Error.
class ImageLayers {
 public:
  ImageLayers(const std::filesystem::path& file, WeightStore& store)
      : path_(file), file_(file), store_(store) {}

  [[nodiscard]] bool has(const std::string& name) const { return file_.has(name + ".weight"); }

  const Weight& table(const std::string& name, int64_t rows, int64_t width);
  Value linear(Value x, const std::string& name, int64_t width);
  // One half of a layer that is twice as wide.
  Value linear_half(Value x, const std::string& name, int64_t width, int half);
  Value convolve(Value x, const std::string& name, int64_t width);
  Value convolve(Value x, const std::string& name, int64_t width, Stride stride);
  Value layer_norm(Value x, const std::string& name, float epsilon);
  Value group_norm(Value x, const std::string& name, int groups, float epsilon);

  // Once all is recorded: a tensor that nothing used belongs to a layer that we do not implement.
  void check_all_used() const;

 private:
  Tensor read(const std::string& name, std::vector<int64_t> shape);
  const Vector* vector(const std::string& name, int64_t size, int part = 0, int parts = 1);
  const Vector* bias(const std::string& layer, int64_t size, int part = 0, int parts = 1);
  Value linear_part(Value x, const std::string& name, int64_t width, int part, int parts);
  Norm norm(Value x, const std::string& name, float epsilon);

  using Key = std::pair<std::string, int>;  // A tensor, and which part of it.

  std::filesystem::path path_;
  SafetensorsFile file_;
  WeightStore& store_;
  std::set<std::string> used_;
  std::map<Key, const Weight*> matrices_;
  std::map<Key, const Vector*> vectors_;
};

// "down_blocks.2."
std::string indexed(const std::string& list, size_t index);

}  // namespace tandem
