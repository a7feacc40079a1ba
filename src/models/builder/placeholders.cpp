#include "models/builder/placeholders.h"

#include "base/hashing.h"

namespace tandem {

Linear Placeholders::matrix(const WeightSpec& spec) {
  const int64_t rows = spec.place.rows;
  const Weight& weight = matrices_.emplace_back(shape_only_weight(
      spec.experts > 0 ? spec.experts * padded_width(rows) : rows, spec.place.columns, spec.heads));
  labels_[&weight] = spec.name;
  return {&weight};
}

const Vector& Placeholders::vector(const WeightSpec& spec) {
  const int64_t size = spec.place.rows * spec.place.columns;
  return add_vector(spec.experts > 0 ? spec.experts * padded_width(size) : size, spec.name);
}

const Vector& Placeholders::constant(std::span<const float> values) {
  return add_vector(std::ssize(values), std::to_string(checksum(std::as_bytes(values))));
}

const Vector& Placeholders::add_vector(int64_t size, std::string label) {
  const Vector& vector =
      vectors_.emplace_back(Vector{sizeof(Vector), TANDEM_F32, nullptr, 1, {size}});
  labels_[&vector] = std::move(label);
  return vector;
}

}  // namespace tandem
