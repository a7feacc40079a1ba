// f32, f16 and bf16 weights. A tile is [columns][32 channels].

#include "float_tile.h"

namespace tandem::cpu {
namespace {

template <tandem_type Type>
struct FloatLayout {
  using Panel = FloatPanel<Type>;

  static int64_t bytes(const tandem_weight& weight) {
    return Panel::tile_bytes(weight) * ceil_div(weight.rows, kBlock);
  }

  static void write_tile(const tandem_weight& weight, const tandem_weight_tile& tile) {
    const int64_t columns = padded(weight.columns);
    const auto* values = static_cast<const std::byte*>(tile.values);
    std::byte* out = Panel::tile_of(weight, tile.index);
    for (int64_t k = 0; k < columns; ++k) {
      for (int channel = 0; channel < kBlock; ++channel, out += Panel::kValueBytes) {
        std::memcpy(out, values + (channel * columns + k) * Panel::kValueBytes, Panel::kValueBytes);
      }
    }
  }

  static void read_row(const tandem_weight& weight, int64_t row, float* out) {
    const Panel panel{Panel::tile_of(weight, row / kBlock), 0};
    const int channel = static_cast<int>(row % kBlock);
    for (int64_t k = 0; k < padded(weight.columns); ++k) {
      out[k] = panel.at(k, channel / kLanes)[channel % kLanes];
    }
  }

  static void multiply(const tandem_weight& weight, int64_t tile, const tandem_tensor& input,
                       int first_row, int rows, float* out) {
    const Panel panel{Panel::tile_of(weight, tile), prefetch_distance(rows == 1)};
    const Strided<const float> x{row_of(input, first_row), padded(width(input))};
    std::fill_n(out, rows * kBlock, 0.0F);
    for (int64_t k = 0; k < weight.columns; k += kBlock) {
      accumulate<Join::as_subtotal>(PanelRows{panel, k, k + kBlock}, x,
                                    Strided<float, Constant<kBlock>>{out, {}}, rows);
    }
  }

  static constexpr Layout kLayout{bytes, write_tile, read_row, multiply};
};

}  // namespace

const Layout* find_float_layout(const tandem_weight& weight) {
  switch (weight.type) {
    case TANDEM_F32:
      return &FloatLayout<TANDEM_F32>::kLayout;
    case TANDEM_F16:
      return &FloatLayout<TANDEM_F16>::kLayout;
    case TANDEM_BF16:
      return &FloatLayout<TANDEM_BF16>::kLayout;
    default:
      return nullptr;
  }
}

}  // namespace tandem::cpu
