#include "vision/patches.h"

#include <algorithm>

namespace tandem::vision {
namespace {

constexpr int kColours = 3;

const float* floats_of(const Vector* vector) { return static_cast<const float*>(vector->data); }

// The two neighbouring lines of a grid that is stretched from corner to corner, and their shares.
std::array<std::pair<int, float>, 2> grid_lines(int index, int count, int side) {
  const float place =
      static_cast<float>(index * (side - 1)) / static_cast<float>(std::max(count - 1, 1));
  const auto first = static_cast<int>(place);
  const float past = place - static_cast<float>(first);
  return {{{first, 1 - past}, {std::min(first + 1, side - 1), past}}};
}

}  // namespace

Patches::Patches(const TowerConfig& config, int token_rows, int token_columns)
    : config_(config), rows_(token_rows), columns_(token_columns) {
  const int side = config.window > 0 ? config.window : std::max(rows_, columns_);
  for (int top = 0; top < rows_; top += side) {
    for (int left = 0; left < columns_; left += side) add_segment(top, left, side);
  }
}

void Patches::add_segment(int top, int left, int side) {
  const int merge = config_.merge;
  const int height = std::min(side, rows_ - top);
  const int width = std::min(side, columns_ - left);
  const std::array<int32_t, 2> segment{count(), count() + height * width * merge * merge};
  for (int token = 0; token < height * width; ++token) {
    for (int within = 0; within < merge * merge; ++within) {
      places_.push_back({{0, (top + token / width) * merge + within / merge,
                          (left + token % width) * merge + within % merge},
                         segment});
    }
  }
}

HostMatrix Patches::pixels(const Image& tile) const {
  std::array<std::array<float, 256>, kColours> levels{};
  for (int c = 0; c < kColours; ++c) {
    for (int byte = 0; byte < 256; ++byte)
      levels[c][byte] =
          (static_cast<float>(byte * config_.rescale) - config_.mean[c]) / config_.deviation[c];
  }
  const int side = config_.patch_side;
  const int64_t area = int64_t{side} * side;
  const int frames = config_.frames;
  HostMatrix all(count(), kColours * frames * area);
  for (int patch = 0; patch < count(); ++patch) {
    const auto [time, row, column] = places_[patch].coordinates;
    float* out = all.row(patch);
    for (int64_t at = 0; at < area; ++at) {
      const uint8_t* pixel = tile.at(column * side + at % side, row * side + at / side);
      for (int plane = 0; plane < kColours * frames; ++plane) {
        const int c = plane / frames;
        out[config_.channels_last ? at * kColours + c : plane * area + at] = levels[c][pixel[c]];
      }
    }
  }
  return all;
}

HostMatrix Patches::positions() const {
  const auto& [table, side, step, second_axis] = config_.positions;
  HostMatrix all(count(), config_.width);
  for (int patch = 0; patch < count(); ++patch) {
    const auto add = [&, values = floats_of(table)](int64_t index, float share) {
      float* out = all.row(patch);
      for (int64_t i = 0; i < all.width; ++i) out[i] += share * values[index * all.width + i];
    };
    const auto [time, row, column] = places_[patch].coordinates;
    if (side == 0) {
      add(column * step, 1);
      add(row * step + second_axis, 1);
      continue;
    }
    for (const auto& [y, y_share] : grid_lines(row, rows_ * config_.merge, side)) {
      for (const auto& [x, x_share] : grid_lines(column, columns_ * config_.merge, side))
        add(int64_t{y} * side + x, y_share * x_share);
    }
  }
  return all;
}

HostMatrix Patches::merged(const Rows& body) const {
  const int merge = config_.merge;
  const bool pools = config_.pool_scale > 0;
  HostMatrix all(int64_t{rows_} * columns_, pools ? body.width : body.width * merge * merge);
  for (int patch = 0; patch < count(); ++patch) {
    const auto [time, row, column] = places_[patch].coordinates;
    float* out = all.row(row / merge * columns_ + column / merge) +
                 (pools ? 0 : patch % (merge * merge) * body.width);
    std::ranges::transform(body[patch], std::span(out, body.width), out, std::plus());
  }
  if (!pools) return all;
  for (int64_t i = 0; i < std::ssize(all.values); ++i) {
    float& value = all.values[i];
    value *= config_.pool_scale;
    if (config_.offsets == nullptr) continue;
    value = (value - floats_of(config_.offsets)[i % all.width]) *
            floats_of(config_.factors)[i % all.width];
  }
  return all;
}

}  // namespace tandem::vision
