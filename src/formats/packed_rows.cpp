#include "formats/packed_rows.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "formats/blocks.h"
#include "formats/small_floats.h"
#include "formats/tensor.h"

namespace tandem {
namespace {

// Files align nothing.
template <class Value>
Value value_at(const std::byte* values, int64_t index) {
  Value value;
  std::memcpy(&value, values + index * sizeof value, sizeof value);
  return value;
}

PackedRows::Bytes transposed_words(const std::byte* words, int64_t rows, int64_t columns) {
  constexpr int64_t kTile = 16;  // A cache line of words.
  const auto copy = std::make_shared<std::vector<uint32_t>>(rows * columns);
  uint32_t* out = copy->data();
  for (int64_t top = 0; top < rows; top += kTile) {
    const int64_t bottom = std::min(top + kTile, rows);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = top; row < bottom; ++row)
        out[column * rows + row] = value_at<uint32_t>(words, row * columns + column);
    }
  }
  return {copy, reinterpret_cast<const std::byte*>(out)};
}

// Returns packed integer number `index`, from words that lie `stride` words apart.
int field_at(const std::byte* words, int64_t index, int bits, int64_t stride = 1) {
  const int64_t word = index * bits / 32;
  const int64_t shift = index * bits % 32;
  uint64_t both = value_at<uint32_t>(words, word * stride);
  if (shift + bits > 32) both |= uint64_t{value_at<uint32_t>(words, (word + 1) * stride)} << 32;
  return static_cast<int>(both >> shift & ((1 << bits) - 1));
}

template <int kBits>
void spread_fields(const std::byte* packed, int64_t count, uint8_t* __restrict codes) {
  constexpr int kRun = 8 / std::gcd(kBits, 8);  // The fewest codes that fill whole bytes.
  constexpr int kRunBytes = kRun * kBits / 8;
  for (int64_t run = 0; run < count / kRun; ++run) {
    std::conditional_t<kRunBytes == 1, uint8_t, uint64_t> bits = 0;
    std::memcpy(&bits, packed + run * kRunBytes, kRunBytes);
    for (int i = 0; i < kRun; ++i) codes[run * kRun + i] = bits >> (i * kBits) & ((1 << kBits) - 1);
  }
  for (int64_t i = count / kRun * kRun; i < count; ++i) codes[i] = field_at(packed, i, kBits);
}

int awq_shift(int64_t row) { return static_cast<int>(row % 2 * 16 + row % 8 / 2 * 4); }

// GPTQModel takes 1 from every field of a word in one subtraction, so a zero point of 0 borrows
// from the next. Three-bit fields straddle words, and each wraps alone.
int gptq_zero_plus_one(const std::byte* words, int64_t row, int bits) {
  const uint32_t mask = (1U << bits) - 1;
  if (32 % bits != 0) return static_cast<int>((field_at(words, row, bits) + 1) & mask);
  const uint32_t word = value_at<uint32_t>(words, row * bits / 32) + UINT32_MAX / mask;
  return static_cast<int>(word >> (row * bits % 32) & mask);
}

// What each code stands for, before its zero point and scale.
const std::array<float, 256>& levels_of(Packing::Codes kind) {
  const auto table = [](auto level) {
    std::array<float, 256> levels{};
    for (int code = 0; code < 256; ++code) levels[code] = level(static_cast<uint8_t>(code));
    return levels;
  };
  static const auto kE4m3 = table(e4m3_to_float);
  static const auto kE5m2 = table(e5m2_to_float);
  static const auto kE2m1 =
      table([](uint8_t code) { return blocks::kFp4Levels[code % 16] / 2.0F; });
  static const auto kIntegers = table([](uint8_t code) { return static_cast<float>(code); });
  using enum Packing::Codes;
  return kind == e4m3 ? kE4m3 : kind == e5m2 ? kE5m2 : kind == e2m1 ? kE2m1 : kIntegers;
}

}  // namespace

PackedRows::PackedRows(Placement place, const Mapper& map, const std::string& file_name)
    : place_(std::move(place)), packing_(*place_.packing) {
  // Pages are released by the range, so an expert maps only its own share of a stack.
  const int64_t lowest = place_.order ? std::ranges::min(*place_.order) : 0;
  first_matrix_ = (place_.first_row + lowest) / packing_.rows;
  const int64_t matrices =
      (place_.first_row + place_.last_stored_output()) / packing_.rows + 1 - first_matrix_;
  // From one matrix that lies row by row, such as a huge table, only the wanted rows are read.
  const bool takes_rows = packing_.matrices == 1 && !packing_.is_by_columns() &&
                          packing_.zero_kind != Packing::Zeros::down_columns;
  const int64_t end_row = place_.first_row + place_.last_stored_output() + 1;
  const int64_t scale_rows = packing_.block_rows < packing_.rows ? packing_.block_rows : 0;
  if (takes_rows)
    skipped_rows_ = (place_.first_row + lowest) / std::max<int64_t>(scale_rows, 1) *
                    std::max<int64_t>(scale_rows, 1);
  // Each `rows_each` rows have a piece of the part. With 0, they all need the whole of it.
  const auto shares = [&](const Packing::Part& part, int64_t rows_each = 0) -> Shares {
    if (part.bytes == 0) return {};
    if (takes_rows && rows_each > 0) {
      const auto pieces = [&](int64_t rows) { return (rows + rows_each - 1) / rows_each; };
      const uint64_t piece = part.bytes / pieces(packing_.rows);
      return {map(part.file, part.offset + pieces(skipped_rows_) * piece,
                  pieces(end_row - skipped_rows_) * piece)};
    }
    if (part.is_shared) return {map(part.file, part.offset, part.bytes)};
    const uint64_t each = part.bytes / packing_.matrices;
    return {map(part.file, part.offset + first_matrix_ * each, matrices * each), each};
  };
  codes_ = shares(packing_.codes, 1);
  scales_ = shares(packing_.scales, scale_rows);
  zeros_ = shares(packing_.zeros, scale_rows);
  global_scales_ = shares(packing_.global_scale);
  if (packing_.code_kind == Packing::Codes::awq) {
    codes_.data =
        transposed_words(codes_.data.get(), packing_.columns, packing_.words_for(packing_.rows));
  } else if (packing_.code_kind == Packing::Codes::down_columns) {
    codes_.data =
        transposed_words(codes_.data.get(), packing_.words_for(packing_.columns), packing_.rows);
  }
  if (packing_.column_groups.bytes > 0)
    read_column_groups(shares(packing_.column_groups).data.get(), file_name);
}

void PackedRows::read_column_groups(const std::byte* stored, const std::string& file_name) {
  std::vector<int32_t> groups(packing_.columns);
  std::memcpy(groups.data(), stored, groups.size() * sizeof(int32_t));
  // compressed-tensors leaves this value in a tensor that it never filled.
  if (std::ranges::count(groups, -1) == packing_.columns) return;
  std::vector<int32_t> order(packing_.columns);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int32_t column) { return std::pair{groups[column], column}; });
  for (int64_t i = 0; i < packing_.columns; ++i) {
    if (groups[order[i]] == i / packing_.group) continue;
    fail_corrupt(file_name, fmt::format("the g_idx of '{}' does not make groups of {} columns",
                                        printable(place_.stored_name), packing_.group));
  }
  if (std::ranges::is_sorted(order)) return;
  if (!packing_.act_order) {
    fail(
        "{}: the g_idx of '{}' reorders its columns, and config.json says that none does. In its "
        "quantization_config, set desc_act to true and static_groups to false.",
        file_name, printable(place_.stored_name));
  }
  column_order_ = std::move(order);
}

int64_t PackedRows::scale_index(const Row& row, int64_t group) const {
  if (packing_.is_by_columns()) return group * packing_.rows + row.index;
  return row.index / packing_.block_rows * packing_.groups() + group;
}

float PackedRows::number_at(const std::byte* numbers, int64_t index) const {
  switch (packing_.scale_type) {
    case Packing::Number::f16:
      return f16_to_float(value_at<uint16_t>(numbers, index));
    case Packing::Number::bf16:
      return bf16_to_float(value_at<uint16_t>(numbers, index));
    case Packing::Number::e4m3:
      return e4m3_to_float(value_at<uint8_t>(numbers, index));
    case Packing::Number::e8m0:
      return e8m0_to_float(value_at<uint8_t>(numbers, index));
    default:
      return value_at<float>(numbers, index);
  }
}

int PackedRows::zero_point(const Row& row, int64_t group) const {
  const int bits = packing_.bits;
  const auto words = [&] { return row.zeros + 4 * group * packing_.words_for(packing_.rows); };
  switch (packing_.zero_kind) {
    case Packing::Zeros::middle:
      return 1 << (bits - 1);
    case Packing::Zeros::gptq:
      return field_at(words(), row.index, bits);
    case Packing::Zeros::gptq_less_one:
      return gptq_zero_plus_one(words(), row.index, bits);
    case Packing::Zeros::awq:
      return static_cast<int>(value_at<uint32_t>(words(), row.index / 8) >> awq_shift(row.index) &
                              15);
    case Packing::Zeros::down_columns:
      return field_at(row.zeros + 4 * group, row.index, bits, packing_.groups());
    case Packing::Zeros::int8:
      return (1 << (bits - 1)) + value_at<int8_t>(row.zeros, scale_index(row, group));
    default:
      return 0;
  }
}

void PackedRows::read_codes(const Row& row, uint8_t* __restrict codes) const {
  using enum Packing::Codes;
  const int64_t columns = packing_.columns;
  const Packing::Codes kind = packing_.code_kind;
  if (kind == awq) {
    const std::byte* words = row.codes + row.index / 8 * columns * 4;
    const int shift = awq_shift(row.index);
    for (int64_t i = 0; i < columns; ++i) codes[i] = value_at<uint32_t>(words, i) >> shift & 15;
    return;
  }
  const bool in_words = kind == along_rows || kind == down_columns;
  const int64_t bytes = in_words ? 4 * packing_.words_for(columns) : columns * packing_.bits / 8;
  static constexpr std::array kSpreaders{spread_fields<2>, spread_fields<3>, spread_fields<4>,
                                         spread_fields<5>, spread_fields<6>, spread_fields<7>,
                                         spread_fields<8>};
  kSpreaders.at(packing_.bits - 2)(row.codes + row.index * bytes, columns, codes);
  if (kind != int8) return;
  for (int64_t i = 0; i < columns; ++i) codes[i] ^= 0x80;
}

void PackedRows::write(int64_t row, std::byte* out) const {
  const int64_t stored =
      place_.first_row + place_.stored_output(interleaved_index(row, place_.interleaved_head));
  const auto share = [&](const Shares& shares) {
    return shares.data.get() + (stored / packing_.rows - first_matrix_) * shares.stride;
  };
  const float global = global_scales_.data ? value_at<float>(share(global_scales_), 0) : 1;
  const Row at{share(codes_), share(scales_), share(zeros_),
               packing_.divides_by_global_scale ? 1 / global : global,
               stored % packing_.rows - skipped_rows_};

  thread_local std::vector<uint8_t> buffer;
  buffer.resize(2 * packing_.columns);
  uint8_t* codes = buffer.data();
  read_codes(at, codes);
  if (!column_order_.empty()) {
    uint8_t* sorted = codes + packing_.columns;
    for (size_t i = 0; i < column_order_.size(); ++i) sorted[i] = codes[column_order_[i]];
    codes = sorted;
  }
  switch (place_.type) {
    case DType::f32:
      write_floats(at, codes, out);
      break;
    case DType::nvfp4:
      write_nvfp4(at, codes, out);
      break;
    case DType::mxfp4:
      write_mxfp4(at, codes, out);
      break;
    default:
      write_affine(at, codes, out);
  }
}

// Each of these four takes the codes sorted by group. Floats go back to the order of the file.
void PackedRows::write_floats(const Row& row, const uint8_t* codes, std::byte* out) const {
  const float* levels = levels_of(packing_.code_kind).data();
  const int32_t* order = column_order_.empty() ? nullptr : column_order_.data();
  for (int64_t group = 0; group < packing_.groups(); ++group) {
    const int64_t index = scale_index(row, group);
    const float scale = number_at(row.scales, index) * row.global_scale;
    const auto zero = static_cast<float>(zero_point(row, group));
    const bool has_bias = packing_.zero_kind == Packing::Zeros::biases;
    const float bias = has_bias ? number_at(row.zeros, index) : 0;
    const int64_t end = std::min((group + 1) * packing_.group, packing_.columns);
    for (int64_t i = group * packing_.group; i < end; ++i) {
      const float value = scale * (levels[codes[i]] - zero) + bias;
      std::memcpy(out + sizeof value * (order != nullptr ? order[i] : i), &value, sizeof value);
    }
  }
}

void PackedRows::write_affine(const Row& row, const uint8_t* codes, std::byte* out) const {
  const int block = block_values(place_.type);
  for (int64_t column = 0; column < packing_.columns; column += block) {
    const int64_t group = column / packing_.group;
    const int64_t index = scale_index(row, group);
    AffineHeader header{};
    if (packing_.scale_type == Packing::Number::f32) {
      const auto bits = value_at<uint32_t>(row.scales, index);
      header = {static_cast<uint16_t>(bits >> 16), static_cast<uint16_t>(bits)};
    } else {
      header.scale = value_at<uint16_t>(row.scales, index);
      // A bias is added, whereas a min is subtracted.
      header.min = packing_.zero_kind == Packing::Zeros::biases
                       ? value_at<uint16_t>(row.zeros, index) ^ 0x8000
                       : zero_point(row, group);
    }
    std::memcpy(out, &header, sizeof header);
    std::memcpy(out + sizeof header, codes + column, block);
    out += sizeof header + block;
  }
}

void PackedRows::write_nvfp4(const Row& row, const uint8_t* codes, std::byte* out) const {
  const std::byte* scales = row.scales + scale_index(row, 0);
  for (int64_t at = 0; at < packing_.columns / 32; ++at) {
    Nvfp4Block block{};
    block.row_scale = row.global_scale;
    for (int half = 0; half < 2; ++half) {
      const auto scale = value_at<uint8_t>(scales, 2 * at + half);
      block.sub_scales[half] = scale & 0x7F;
      // The scale's sign moves to its codes.
      for (int i = 16 * half; i < 16 * half + 16; ++i)
        block.codes[i] = codes[32 * at + i] ^ (scale >> 4 & 8);
    }
    std::memcpy(out + at * sizeof block, &block, sizeof block);
  }
}

void PackedRows::write_mxfp4(const Row& row, const uint8_t* codes, std::byte* out) const {
  const std::byte* scales = row.scales + scale_index(row, 0);
  for (int64_t at = 0; at < packing_.columns / 32; ++at, codes += 32) {
    blocks::BlockMxfp4 block{value_at<uint8_t>(scales, at), {}};
    for (int i = 0; i < 16; ++i) block.codes[i] = codes[i] | codes[i + 16] << 4;
    std::memcpy(out + at * sizeof block, &block, sizeof block);
  }
}

}  // namespace tandem
