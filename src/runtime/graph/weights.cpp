#include "runtime/graph/weights.h"

#include <algorithm>

#include "base/error.h"

namespace tandem {
namespace {

// Weights share slabs, so that small ones lie in huge pages too. Slabs double up to this size.
constexpr int64_t kLargestSlab = int64_t{256} << 20;

static_assert(int{TANDEM_SCALES_BF16} == static_cast<int>(ScaleFormat::bf16) &&
              int{TANDEM_SCALES_F16_AND_ZERO} == static_cast<int>(ScaleFormat::f16_and_zero) &&
              int{TANDEM_SCALES_BF16_AND_ZERO} == static_cast<int>(ScaleFormat::bf16_and_zero) &&
              int{TANDEM_SCALES_F32} == static_cast<int>(ScaleFormat::f32) &&
              int{TANDEM_SCALES_E4M3_GROUPS} == static_cast<int>(ScaleFormat::e4m3_groups));

tandem_weight describe_weight(DType type, int64_t rows, int64_t columns) {
  auto weight = abi_struct<tandem_weight>();
  weight.rows = rows;
  weight.columns = columns;
  if (!is_quantized(type)) {
    weight.type = type == DType::f32 ? TANDEM_F32 : type == DType::f16 ? TANDEM_F16 : TANDEM_BF16;
    return weight;
  }
  const IntCoding coding = int_coding(type);
  weight.type = TANDEM_INT;
  weight.bits = coding.bits;
  weight.zero_point = coding.zero_point;
  weight.levels = coding.levels;
  weight.halvings = coding.halvings;
  weight.block = coding.block;
  weight.group = coding.group;
  weight.has_min = coding.has_min;
  weight.rotated = coding.rotated;
  weight.scale_format = static_cast<int>(coding.scales);
  return weight;
}

// One thread's buffer for a tile, in the form that packs take.
class TileBuffer {
 public:
  explicit TileBuffer(const tandem_weight& weight) {
    const int64_t columns = padded_width(weight.columns);
    row_bytes_ = columns * (weight.type == TANDEM_INT ? 1 : weight.type == TANDEM_F32 ? 4 : 2);
    if (weight.type == TANDEM_INT) {
      blocks_ = columns / weight.block;
      groups_ = columns / weight.group;
    }
    if (weight.codebook != nullptr) points_ = columns / weight.codebook->point_columns;
  }

  tandem_weight_tile fill(int64_t index, int64_t total_rows, const RowSource& source) {
    const int64_t rows = std::min<int64_t>(TANDEM_BLOCK, total_rows - index * TANDEM_BLOCK);
    if (values_.empty() || rows < TANDEM_BLOCK) clear();
    for (int64_t r = 0; r < rows; ++r) {
      source(
          index * TANDEM_BLOCK + r,
          {values_.data() + r * row_bytes_, scales_.data() + r * blocks_,
           mins_.data() + r * blocks_, sub_scales_.data() + r * groups_,
           sub_mins_.data() + r * groups_, row_scales_.data() + r, indices_.data() + r * points_});
    }
    return {sizeof(tandem_weight_tile),
            static_cast<uint32_t>(index),
            values_.data(),
            scales_.data(),
            mins_.data(),
            sub_scales_.data(),
            sub_mins_.data(),
            row_scales_.data(),
            indices_.data()};
  }

 private:
  void clear() {
    values_.assign(TANDEM_BLOCK * row_bytes_, 0);
    scales_.assign(TANDEM_BLOCK * blocks_, 0);
    mins_ = scales_;
    sub_scales_.assign(TANDEM_BLOCK * groups_, 0);
    sub_mins_ = sub_scales_;
    row_scales_.assign(TANDEM_BLOCK, 0);
    indices_.assign(TANDEM_BLOCK * points_, 0);
  }

  int64_t row_bytes_ = 0;
  int64_t blocks_ = 0;
  int64_t groups_ = 0;
  int64_t points_ = 0;
  std::vector<uint8_t> values_;
  std::vector<uint16_t> scales_;
  std::vector<uint16_t> mins_;
  std::vector<int8_t> sub_scales_;
  std::vector<int8_t> sub_mins_;
  std::vector<float> row_scales_;
  std::vector<uint16_t> indices_;
};

}  // namespace

Weight shape_only_weight(int64_t rows, int64_t columns, int heads) {
  Weight weight{describe_weight(DType::f32, rows, columns), nullptr};
  weight.descriptor.heads = heads;
  return weight;
}

uint64_t loaded_row_bytes(DType type, int64_t columns, bool keeps_indices) {
  columns = padded_width(columns);
  if (!is_quantized(type)) return row_bytes(type, columns);
  const IntCoding coding = int_coding(type);
  if (const Codebook* book = coding.codebook; book != nullptr && keeps_indices) {
    const int64_t bits = columns / book->point_columns * book->index_bits +
                         (book->has_signs ? columns : 0) + 4 * columns / book->sub_scale_columns;
    return bits / 8 + 2 * columns / coding.block;
  }
  const int64_t sub_scales = coding.block == coding.group ? 0 : columns / coding.group;
  if (coding.scales == ScaleFormat::e4m3_groups)
    return columns * coding.bits / 8 + sub_scales + sizeof(float);
  return columns * coding.bits / 8 +
         (2 * columns / coding.block + sub_scales) * (coding.has_min ? 2 : 1);
}

Weight& WeightStore::add_matrix(DType type, int64_t rows, int64_t columns, const RowSource& source,
                                const MatrixOptions& options) {
  Weight& weight = place_matrices(type, 0, rows, columns, options);
  fill(weight, 0, rows, source, options.reads_every_row);
  return weight;
}

const Weight& WeightStore::add_stack(DType type, int count, int64_t rows, int64_t columns,
                                     const StackSource& sources) {
  const Weight& weight = place_matrices(type, count, rows, columns, {});
  for (int index = 0; index < count; ++index) fill(weight, index, rows, sources(index));
  return weight;
}

const Weight& WeightStore::add_streamed_stack(DType type, int count, int slots, int64_t rows,
                                              int64_t columns, StackSource sources) {
  Weight& weight = new_weight(type, count * padded_width(rows), columns, 0, true);
  tandem_weight room = weight.descriptor;
  room.rows = slots * padded_width(rows);
  room.shard_rows = rows;
  room.data = allocate(weight.pack->api().weight_bytes(&room));
  weight.streamed =
      std::make_shared<StreamedStack>(StreamedStack{room, count, slots, rows, std::move(sources)});
  return weight;
}

void WeightStore::fill_slot(const Weight& streamed, int slot, const RowSource& source) {
  fill(streamed, slot, streamed.streamed->rows, source);
}

Weight& WeightStore::new_weight(DType type, int64_t rows, int64_t columns, int heads,
                                bool is_in_parts) {
  tandem_weight descriptor = describe_weight(type, rows, columns);
  descriptor.heads = heads;
  if (const Codebook* book = is_quantized(type) ? int_coding(type).codebook : nullptr) {
    descriptor.codebook = &codebooks_.emplace_back(
        tandem_codebook{sizeof(tandem_codebook), book->index_bits, book->point_columns,
                        book->has_signs ? 1 : 0, book->sub_scale_columns, book->points});
  }
  // A pack that knows no shards then declines it.
  tandem_weight offered = descriptor;
  if (is_in_parts) offered.shard_rows = rows;
  const auto owner = std::ranges::find_if(packs_, [&](const PackPtr& pack) {
    return pack->api().weight_bytes != nullptr && pack->api().weight_bytes(&offered) > 0;
  });
  if (owner == packs_.end()) {
    fail("the {} pack has no layout for {} weights. Choose another --pack or --weights.",
         packs_.front()->name(), dtype_name(type));
  }
  return matrices_.emplace_back(
      Weight{descriptor, owner->get(), (*owner)->api().weight_bytes(&offered)});
}

// A `count` of 0 stands for one matrix that is no stack.
Weight& WeightStore::place_matrices(DType type, int count, int64_t rows, int64_t columns,
                                    const MatrixOptions& options) {
  const auto in_all = [&](int64_t each) { return count > 0 ? count * padded_width(each) : each; };
  const int64_t unit = shard_unit(rows, options.heads);
  const bool is_split = !sharding_.shares.empty() && !options.stays_whole && rows > unit;
  Weight& weight = new_weight(type, in_all(rows), columns, options.heads, is_split);
  if (!is_split) weight.descriptor.data = allocate(weight.bytes);
  for (size_t part = 0; is_split && part < sharding_.shares.size(); ++part) {
    Shard& shard = weight.shards.emplace_back();
    shard.rows = deal(round_up(rows, unit) / unit, sharding_.shares, part).times(unit);
    shard.rows.end = std::min(shard.rows.end, rows);
    shard.descriptor = weight.descriptor;
    shard.descriptor.rows = in_all(shard.rows.size());
    shard.descriptor.first_row = shard.rows.begin;
    shard.descriptor.shard_rows = shard.rows.size();
    if (shard.rows.empty() || sharding_.own.value_or(part) != part) continue;
    shard.descriptor.data = allocate(weight.pack->api().weight_bytes(&shard.descriptor),
                                     is_by_node() ? std::optional<int>(part) : std::nullopt);
  }
  return weight;
}

// Fills matrix number `index`. A node's shard is written by that node's threads.
void WeightStore::fill(const Weight& weight, int index, int64_t rows, const RowSource& source,
                       bool every_row) {
  const auto tiles_in = [](int64_t count) { return padded_width(count) / TANDEM_BLOCK; };
  const Shard whole{{0, rows}, weight.streamed ? weight.streamed->room : weight.descriptor};
  const auto shards = weight.shards.empty() ? std::span(&whole, 1) : std::span(weight.shards);
  std::vector<int64_t> ends;
  for (const Shard& shard : shards) {
    const bool is_read = shard.descriptor.data != nullptr || every_row;
    ends.push_back((ends.empty() ? 0 : ends.back()) + (is_read ? tiles_in(shard.rows.size()) : 0));
  }
  const Pack& pack = *weight.pack;
  std::vector<TileBuffer> buffers(pool_.size(), TileBuffer(weight.descriptor));
  const auto fill_tile = [&](int64_t task, int thread) {
    const auto end = std::ranges::upper_bound(ends, task);
    const Shard& shard = shards[end - ends.begin()];
    const int64_t tiles = tiles_in(shard.rows.size());
    const int64_t own = task - (*end - tiles);
    tandem_weight_tile tile = buffers[thread].fill(tiles_in(shard.rows.begin) + own, rows, source);
    tile.index = static_cast<uint32_t>(index * tiles + own);
    if (shard.descriptor.data != nullptr)
      pack.call("store a weight", pack.api().write_tile, &shard.descriptor, &tile);
  };
  pool_.for_each(ends.back(), fill_tile,
                 is_by_node() && !weight.shards.empty() ? ends.data() : nullptr);
}

const Vector& WeightStore::add_vector(std::span<const float> values) {
  std::vector<float> padded(values.begin(), values.end());
  padded.resize(padded_width(std::ssize(values)));
  const int64_t bytes = std::ssize(padded) * int64_t{sizeof(float)};

  auto vector = abi_struct<Vector>();
  vector.type = TANDEM_F32;
  vector.data = allocate(bytes);
  vector.rank = 1;
  vector.shape[0] = std::ssize(values);
  packs_.front()->upload(vector.data, std::as_bytes(std::span(padded)));
  return vectors_.emplace_back(vector);
}

std::byte* WeightStore::allocate(int64_t bytes, std::optional<int> node) {
  constexpr int64_t kSmallestPlacedSlab = int64_t{2} << 20;  // A pack maps one of this size afresh.
  bytes = round_up(bytes, 64);
  auto& [buffers, used] = slabs_[node ? 1 + *node : 0];
  if (buffers.empty() || used + bytes > buffers.back().size()) {
    buffers.emplace_back(packs_.front(), std::max({bytes, std::min(2 * bytes_, kLargestSlab),
                                                   node ? kSmallestPlacedSlab : 0}));
    if (node) pool_.nodes()->place(buffers.back().bytes(), *node);
    used = 0;
  }
  std::byte* start = buffers.back().data() + used;
  used += bytes;
  bytes_ += bytes;
  return start;
}

}  // namespace tandem
