/* The C ABI between tandem and its kernel packs.
 *
 * A pack is a shared library, libtandem-pack-NAME.so, that exports the entry points at the end of
 * this file. Structs only ever grow at their end: each starts with its own size, and a reader
 * treats fields past that size as zero. The exceptions are tandem_slots, tandem_low_rank and the
 * data formats (the blocks and the pages), which belong to the numerics. A new field means nothing
 * when it is zero, and no enum or flag reuses a number. A pack declines an op or a weight that has
 * a value it does not know, an operand it does not expect, or a byte other than zero past the
 * fields it knows. No call may throw.
 *
 * A pack drives one device, and keeps that device's state itself. The host runs one step at a time.
 * A pack whose NAME starts with "cuda" is opened only on request, since that starts the driver.
 */
#ifndef TANDEM_KERNEL_PACK_H_
#define TANDEM_KERNEL_PACK_H_

/* NOLINTBEGIN(modernize-*,performance-enum-size): this is C. */
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TANDEM_ABI_VERSION 1

/* Packs with the same numerics give the same bits. Any change of bits needs a new name. */
#define TANDEM_CPU_NUMERICS "cpu-2"

enum {
  TANDEM_BLOCK = 32,          /* Rows are padded with zeros to a multiple of this many values. */
  TANDEM_Q8_CHUNK_ROWS = 64,  /* See TANDEM_Q8. */
  TANDEM_PAGE_POSITIONS = 32, /* Positions in a KV page. */
  TANDEM_SPAN_PAGES = 8,      /* Pages whose attention is reduced together. */
  TANDEM_ROTATED_BLOCK = 64,  /* See TANDEM_ROTATION_SIGNS. */
  TANDEM_MAX_OPERANDS = 4,
  TANDEM_DELTA_TAPS = 4,      /* Positions that a DeltaNet layer's convolution reads. */
  TANDEM_LOG_POSITIONS = 16,  /* See tandem_delta_layer. */
  TANDEM_CONV_CHANNELS = 128, /* See tandem_conv_layer. */
  TANDEM_MAX_CONV_TAPS = 16,
  TANDEM_STRIP_OUTPUTS = 16, /* See tandem_low_rank. */
  TANDEM_MAX_ADAPTER_RANK = 512
};

enum tandem_status { TANDEM_OK = 0, TANDEM_UNSUPPORTED = 1, TANDEM_FAILED = 2 };

typedef struct tandem_error {
  uint32_t size;
  char message[252]; /* NUL-terminated. */
} tandem_error;

/* ---- Tensors ---- */

enum tandem_type {
  TANDEM_F32 = 1,
  TANDEM_F16 = 2,
  TANDEM_BF16 = 3,
  /* Activations as tandem_q8_block. A step's rows go in chunks of TANDEM_Q8_CHUNK_ROWS, the last
   * one shorter, and each chunk is [blocks][its rows]. In a KV page, see tandem_kv_layer. */
  TANDEM_Q8 = 4,
  TANDEM_INT = 5, /* Quantised weights. */
  /* Like TANDEM_Q8, but with tandem_rotated_block. A tensor's width is whole blocks. */
  TANDEM_ROTATED_Q8 = 6
};

/* 32 values of a row, each scale * q[i], with q in [-127, 127]. */
typedef struct tandem_q8_block {
  int8_t q[TANDEM_BLOCK];
  float scale;
  int32_t negated_sum;
  int32_t negated_half_sums[2];
} tandem_q8_block;

/* A rotation spreads an outlier over its block, and keeps every dot product. Value i of a block is
 * negated if bit i of this is set. Then come the sums and differences of values 1, 2, 4 and so on
 * apart (the Walsh-Hadamard transform), and a division by the square root of the block's size. */
#define TANDEM_ROTATION_SIGNS UINT64_C(0x9E3779B97F4A7C15)

/* 64 rotated values of a row, each scale * q[i]. No q[i] is beyond +-127, and no q[2 i] +
 * q[2 i + 1] beyond +-128. So a pair's products with unsigned bytes have a sum that fits 16 bits.
 */
typedef struct tandem_rotated_block {
  int8_t q[TANDEM_ROTATED_BLOCK];
  float scale;
  int32_t negated_sum;
  int32_t zeros[2];
} tandem_rotated_block;

/* Activations are [most rows, width], and vectors are [width]. The last axis is stored padded, and
 * every op writes its padding.
 *
 * An image is [height, width, channels], and each pixel is one of its rows. An op that writes an
 * image reads only images, and works on all its pixels, whatever the step's rows. */
typedef struct tandem_tensor {
  uint32_t size;
  uint32_t type;
  void* data; /* Device memory, aligned to 64 bytes. */
  int64_t rank;
  int64_t shape[4];
} tandem_tensor;

/* ---- Weights ---- */

/* Says what a tile's `scales` and `mins` hold. The four that follow the first are for weights with
 * a min and no groups within a block, and let a block be 32, 64 or 128 columns. */
enum tandem_scale_format {
  TANDEM_SCALES_F16 = 0,
  TANDEM_SCALES_BF16 = 1,
  /* In place of a min is an integer zero point, which the scale multiplies to give the min. */
  TANDEM_SCALES_F16_AND_ZERO = 2,
  TANDEM_SCALES_BF16_AND_ZERO = 3,
  /* The two are the high and the low half of an f32 scale. The zero point is 2^(bits - 1). */
  TANDEM_SCALES_F32 = 4,
  /* Neither is used. The scale is in `row_scales`, and a sub_scale is an E4M3 float without its
   * sign. Levels lie in [-16, 15]. */
  TANDEM_SCALES_E4M3_GROUPS = 5
};

/* Says that a weight's 4-bit codes come from a table, so that a pack may store indices into it.
 * Such a weight has levels in [-64, 63], and its sub_scales are odd numbers from 1 to 31. */
typedef struct tandem_codebook {
  uint32_t size;
  int32_t index_bits;
  int32_t point_columns;     /* The codes that one point stands for: 4 or 8. */
  int32_t has_signs;         /* If 1, no point has bit 3 of a code, which each column adds. */
  int64_t sub_scale_columns; /* Columns whose sub_scales are equal: 16 or 32. */
  const uint32_t* points; /* Byte i has code i in its low half, and code i + 4 in its high one. */
} tandem_codebook;

/* A matrix of `rows` outputs by `columns` inputs, in a layout that only its pack knows.
 * A TANDEM_INT value is ((scale * sub_scale) * level(code) - (min * sub_min)) / 2^halvings. */
typedef struct tandem_weight {
  uint32_t size;
  uint32_t type;
  void* data;
  int64_t rows;
  int64_t columns;
  int32_t bits;         /* Codes lie in [0, 2^bits). */
  int32_t zero_point;   /* level(code) is code - zero_point, unless `levels` is set. */
  const int8_t* levels; /* If set, level(code) is levels[code]. It is in host memory. */
  int32_t block;        /* Columns that share a scale and a min. */
  int32_t group;        /* Columns that share a sub_scale and a sub_min; if `block`, those are 1. */
  int32_t has_min;
  int32_t reserved;
  int64_t halvings;
  int64_t rotated; /* If 1, the values are those of the matrix after its rows were rotated. */
  int64_t scale_format;
  const tandem_codebook* codebook; /* It is in host memory, and outlives the weight. */
  /* If above 0, the rows and the input are both cut into this many heads, of whole blocks, and each
   * head's rows multiply only its own `columns` inputs. */
  int64_t heads;
  /* If shard_rows is above 0, this is a shard. Of its matrix, or of each expert's, it has only that
   * many rows from first_row on, and `rows` counts what it has. An op computes those outputs and
   * leaves the others alone. first_row is a whole number of the output's blocks. */
  int64_t first_row;
  int64_t shard_rows;
  /* If above 0, LINEAR adds to its product entry adapter_slot - 1 of each row's adapter. */
  int64_t adapter_slot;
} tandem_weight;

/* What a LoRA adapter adds to the product with one weight: b * (a * input). Both matrices are in
 * host memory, in strips of TANDEM_STRIP_OUTPUTS outputs. A strip is a float scale for each output,
 * and then its values as [inputs][outputs]. Inputs and outputs are padded as the weight's are. */
typedef struct tandem_low_rank {
  int32_t rank;  /* If 0, it adds nothing. */
  uint32_t type; /* The values are TANDEM_F32, or int8 under TANDEM_INT. */
  const void* a; /* It is rotated if the weight is. */
  const void* b; /* It has the outputs of all the weight's shards. */
} tandem_low_rank;

static inline int64_t tandem_strip_bytes(uint32_t type, int64_t inputs) {
  return TANDEM_STRIP_OUTPUTS * (4 + inputs * (type == TANDEM_F32 ? 4 : 1));
}

/* TANDEM_BLOCK rows of a weight in host memory, row after row. Rows and columns past the weight's
 * own are there, and hold the value zero. */
typedef struct tandem_weight_tile {
  uint32_t size;
  uint32_t index;         /* It starts at row index * TANDEM_BLOCK. */
  const void* values;     /* They have the weight's type; TANDEM_INT has one byte per code. */
  const uint16_t* scales; /* f16 */
  const uint16_t* mins;   /* f16 */
  const int8_t* sub_scales;
  const int8_t* sub_mins;
  const float* row_scales;
  const uint16_t* indices; /* With a codebook, the point of each `point_columns` values. */
} tandem_weight_tile;

/* ---- Paged state ---- */

/* A sequence has a page for every 32 positions. Layers that need no such history lie in other
 * pages of the same size, in cache groups. This ABI calls them lanes, and numbers them from 1. */

/* Says where one layer lies in every page. The host fixes this layout, so a page means the same to
 * every pack. With S = ceil(head_dim / 32), each KV head has S key tiles and then S value tiles.
 * Key tile s is [32 dimensions][32 positions], and value tile s is [32 positions][32 dimensions].
 * A TANDEM_Q8 tile is 1024 int8 values and then 32 float scales, one per position.
 *
 * With TANDEM_ROTATED_Q8, a head's 32 S dimensions are rotated, the last 32 alone if S is odd. The
 * page's first key, rounded to 8 bits, is its anchor, and a key is stored as its difference from
 * the anchor. Each KV head has, in this order:
 *   tandem_rotated_scales
 *   uint8 anchor[32 S], padded to a multiple of 64 bytes
 *   uint8 keys[8 S][32 positions][4 dimensions]
 *   int8 values[S][8][32 dimensions][4 positions]
 * An unsigned byte is 128 more than the integer that it stands for. */
typedef struct tandem_kv_layer {
  uint32_t size;
  uint32_t type;  /* TANDEM_F32, TANDEM_F16, TANDEM_Q8 or TANDEM_ROTATED_Q8. */
  int64_t offset; /* Bytes from the start of the page. */
  int32_t heads;
  int32_t head_dim;
  int64_t lane; /* If above 0, the layer has pages only for the positions in its window. */
} tandem_kv_layer;

static inline int64_t tandem_kv_tile_bytes(uint32_t type) {
  return type == TANDEM_F32 ? 4096 : type == TANDEM_F16 ? 2048 : 1024 + 128;
}

typedef struct tandem_rotated_scales {
  float keys[TANDEM_PAGE_POSITIONS];
  float value_logs[TANDEM_PAGE_POSITIONS];     /* The base-2 logarithm of each value's scale. */
  float value_inverses[TANDEM_PAGE_POSITIONS]; /* One over that scale. */
  float anchor;
  float unused[15];
} tandem_rotated_scales;

/* The bytes that one KV head takes in a page. */
static inline int64_t tandem_kv_head_bytes(const tandem_kv_layer* layer) {
  const int64_t strips = (layer->head_dim + TANDEM_BLOCK - 1) / TANDEM_BLOCK;
  if (layer->type != TANDEM_ROTATED_Q8) return 2 * strips * tandem_kv_tile_bytes(layer->type);
  return (int64_t)sizeof(tandem_rotated_scales) + (strips + 1) / 2 * 64 + 2 * strips * 1024;
}

/* A cache whose positions can be read one by one, for latent and sparse attention. In a page, each
 * head has an entry for each position: its value and then its key, both padded. With
 * TANDEM_ROTATED_Q8 each of the two is rotated and rounded alone, to int8, and is followed by four
 * floats: the value's scale, the key's, and zeros. */
typedef struct tandem_entry_layer {
  uint32_t size;
  uint32_t type;  /* TANDEM_F32, TANDEM_F16 or TANDEM_ROTATED_Q8. */
  int64_t offset; /* Bytes from the start of the page. */
  int32_t heads;
  int32_t key_dim;
  int32_t value_dim;
  int32_t reserved;
} tandem_entry_layer;

/* The keys by which an indexer chooses what attention reads. A page has n = 32 / key_positions of
 * them, as [padded dim][n] floats. With TANDEM_ROTATED_Q8 it has uint8 [padded dim / 4][n][4], and
 * then n float scales. Zeros pad the whole to a multiple of 64 bytes. */
typedef struct tandem_index_layer {
  uint32_t size;
  uint32_t type; /* As for tandem_entry_layer. */
  int64_t offset;
  int32_t dim;
  int32_t key_positions; /* A key stands for this many positions, and the last of them writes it. */
  int32_t block_keys;    /* If above 0, a multiple of 32: whole blocks of keys are chosen. */
  int32_t local_blocks;  /* The query's own block and those just before it are always chosen. */
} tandem_index_layer;

static inline int64_t tandem_padded(int64_t width) {
  return (width + TANDEM_BLOCK - 1) / TANDEM_BLOCK * TANDEM_BLOCK;
}

static inline int64_t tandem_entry_bytes(const tandem_entry_layer* layer) {
  const int64_t values = tandem_padded(layer->value_dim) + tandem_padded(layer->key_dim);
  return layer->type == TANDEM_F32   ? 4 * values
         : layer->type == TANDEM_F16 ? 2 * values
                                     : values + 16;
}

static inline int64_t tandem_index_page_bytes(const tandem_index_layer* layer) {
  const int64_t dim = tandem_padded(layer->dim);
  const int64_t key = layer->type == TANDEM_F32   ? 4 * dim
                      : layer->type == TANDEM_F16 ? 2 * dim
                                                  : dim + 4;
  return (key * (TANDEM_PAGE_POSITIONS / layer->key_positions) + 63) / 64 * 64;
}

/* Slot i is number (first + i) % per_page in the page of lane + (first + i) / per_page. */
typedef struct tandem_slots {
  int32_t lane;
  int32_t first;
  int32_t per_page;
  int32_t bytes;
} tandem_slots;

/* A Gated DeltaNet layer. Each of its value heads has a slot for its state and one for its log,
 * both in the sequence's working pages. With padded sizes, an input is a query, a key and a value.
 *
 * A state is 64 bytes that start with the int32 count of the positions in it, the last three
 * inputs, and then the matrix as [value_dim / 32][key_dim][32] floats. It takes in only positions
 * before the step's `sure_ends`. Later ones go to the log, at their position modulo
 * TANDEM_LOG_POSITIONS, each as its input and 64 bytes that start with its two gates. The next step
 * takes from the log those that lie before its own first row. */
typedef struct tandem_delta_layer {
  uint32_t size;
  int32_t key_heads;
  int32_t value_heads;
  int32_t key_dim;
  int32_t value_dim;
  int32_t tiled; /* Value head h reads key head h % key_heads, not that of its neighbours. */
  tandem_slots states;
  tandem_slots logs;
} tandem_delta_layer;

static inline int64_t tandem_delta_input_floats(const tandem_delta_layer* layer) {
  return 2 * tandem_padded(layer->key_dim) + tandem_padded(layer->value_dim);
}

static inline int64_t tandem_delta_state_bytes(const tandem_delta_layer* layer) {
  return 64 + 4 * ((TANDEM_DELTA_TAPS - 1) * tandem_delta_input_floats(layer) +
                   layer->key_dim * tandem_padded(layer->value_dim));
}

static inline int64_t tandem_delta_log_bytes(const tandem_delta_layer* layer) {
  return TANDEM_LOG_POSITIONS * (64 + 4 * tandem_delta_input_floats(layer));
}

/* A causal convolution along positions, one channel at a time. Each TANDEM_CONV_CHANNELS channels
 * have a state and a log, which work as a DeltaNet head's do. After its 64 bytes, a state holds the
 * last taps - 1 inputs. The log holds inputs alone. */
typedef struct tandem_conv_layer {
  uint32_t size;
  int32_t taps; /* From 2 to TANDEM_MAX_CONV_TAPS. */
  tandem_slots states;
  tandem_slots logs;
} tandem_conv_layer;

static inline int64_t tandem_conv_state_bytes(const tandem_conv_layer* layer) {
  return 64 + (int64_t)4 * (layer->taps - 1) * TANDEM_CONV_CHANNELS;
}

static inline int64_t tandem_conv_log_bytes(void) {
  return (int64_t)4 * TANDEM_LOG_POSITIONS * TANDEM_CONV_CHANNELS;
}

/* A Mamba-2 layer's state-space model. Each head has a state and a log, which work as a DeltaNet
 * head's do. After its 64 bytes, a state is the matrix as [head_dim / 32][state_dim][32] floats.
 * With padded sizes, the log holds for each position x, B, and 64 bytes that start with dt. */
typedef struct tandem_scan_layer {
  uint32_t size;
  int32_t heads;
  int32_t head_dim;
  int32_t groups; /* Neighbouring heads share B and C. */
  int32_t state_dim;
  float shortest_step;
  tandem_slots states;
  tandem_slots logs;
} tandem_scan_layer;

static inline int64_t tandem_scan_state_bytes(const tandem_scan_layer* layer) {
  return 64 + 4 * tandem_padded(layer->head_dim) * layer->state_dim;
}

static inline int64_t tandem_scan_log_bytes(const tandem_scan_layer* layer) {
  return TANDEM_LOG_POSITIONS *
         (64 + 4 * (tandem_padded(layer->head_dim) + tandem_padded(layer->state_dim)));
}

/* One step's batch. Its arrays are in host memory. A sequence's rows are adjacent, and have
 * consecutive positions. */
typedef struct tandem_step {
  uint32_t size;
  int32_t threads; /* How many threads share the tasks. It must not affect any result. */
  int32_t rows;
  int32_t output_rows;
  int32_t sequences;
  int32_t page_count;                /* The number of pages in `pages`. */
  const int32_t* tokens;             /* [rows] */
  const int32_t* positions;          /* [rows] */
  const int32_t* row_pages;          /* [rows]: the page that takes each row's keys and values. */
  const int32_t* outputs;            /* [output_rows]: the rows whose results are wanted. */
  const int32_t* first_rows;         /* [sequences + 1] */
  const int32_t* const* page_tables; /* [sequences][position / TANDEM_PAGE_POSITIONS] */
  void* pages;                       /* Device memory. */
  int64_t page_bytes;
  int64_t lanes;
  /* [sequences][position / TANDEM_PAGE_POSITIONS][lanes], with -1 for no page. A page in a state's
   * lane asks for a copy of the state as it is after those positions. */
  const int32_t* const* lane_tables;
  const int32_t* const* working_pages; /* [sequences][lanes] */
  const int32_t* sure_ends;            /* [sequences]: positions from here on may be rolled back. */
  const int32_t* token_types;          /* [rows], in a step that has no pages. */
  /* If set, sparse attention atomically adds the positions that it leaves out for each row. */
  int64_t* skipped_keys;
  /* The rest describe images. A row of text is a segment by itself, and is not given. */
  const int32_t* coordinates;     /* [rows][3]: its rotary position along each axis. */
  const int32_t* segments;        /* [rows][2]: the first position of its segment, and the end. */
  const float* const* given_rows; /* [rows]: values that the host has for it, or NULL. */
  /* [rows]: its LoRA adapter, or NULL. The list itself is NULL if no row has one. */
  const tandem_low_rank* const* adapters;
  /* [rows], or NULL: -1, or the row that this one branches off after. Such a row is a sequence by
   * itself. KV_WRITE also stores in its page whatever that row's sequence stores at the page's
   * earlier positions. Only the standard packs get branches. */
  const int32_t* parents;
} tandem_step;

/* ---- Ops ---- */

/* Operands in brackets are optional: they are what fusion adds, and must give the bits of the
 * separate ops. Tensors are TANDEM_F32 unless stated. "May be Q8" is a fused QUANTIZE, to
 * either 8-bit type. */
enum tandem_op_kind {
  /* out0 = the row of weight0 for each token, for its position under TANDEM_BY_POSITION, or for its
   * type under TANDEM_BY_TYPE. */
  TANDEM_OP_EMBED = 1,
  /* out0 = the step's output rows of in0. */
  TANDEM_OP_SELECT_ROWS = 2,
  TANDEM_OP_ADD = 3,      /* out0 = in0 + in1. An in1 of one pixel is added to every pixel. */
  TANDEM_OP_MULTIPLY = 4, /* out0 = in0 * in1. A narrower in1 has a factor for each head. */
  /* out0 = activation(in0). Under TANDEM_CAPPED, in0 and in1 are a gate and an up, as in EXPERTS,
   * and out0 may be Q8. */
  TANDEM_OP_ACTIVATE = 5,
  TANDEM_OP_QUANTIZE = 6, /* out0 = in0 as TANDEM_Q8 or TANDEM_ROTATED_Q8. */
  /* out0 = in0 / rms * vector0 [+ vector1]. TANDEM_CENTER first subtracts the mean. With a
   * head_dim each head is normalised alone, and under TANDEM_WHOLE_GAIN has its own part of
   * vector0. out0 may be Q8 unless heads share the gain. */
  TANDEM_OP_NORM = 7,
  /* For each weight i: out[i] = [activation](in0 * weight[i] [+ vector[i]]) [+ in1]. Under
   * TANDEM_GATED, out0 = activation(product 0) * product 1. in0 is Q8 for TANDEM_INT weights,
   * and rotated if they are. Outputs may be Q8. */
  TANDEM_OP_LINEAR = 8,
  /* out0 = scale * (cosines, then sines) of position * vector0. If vector1 is given, its value
   * number position / window, or its last, multiplies the scale. Under TANDEM_GROUPED, the position
   * is first rounded down to a multiple of head_dim. If vector2 is given, it names for each
   * frequency the one of the row's coordinates that takes the place of its position. */
  TANDEM_OP_ROPE_TABLE = 9,
  /* out0 = in0, with each head's pairs (i, i + n / 2) rotated by the table in1, of width n. */
  TANDEM_OP_ROPE = 10,
  /* Stores the keys in0 [normalised by vector0] [rotated by in1] and the values in2 in `kv`.
   * For TANDEM_ROTATED_Q8, the keys are then divided by vector1, if it is given, and a page's
   * positions must be written in order: writing its first makes the later ones invalid. */
  TANDEM_OP_KV_WRITE = 11,
  /* out0 = attention of the queries in0 [normalised by vector0] [rotated by in1], times scale, over
   * `keys` under `mask`. out0 may be Q8 if head_dim is whole blocks. Under
   * TANDEM_KEYS_FROM_IMAGES, in1 is the keys and in2 the values, and a pixel's index its position.
   * TANDEM_KEYS_FROM_ROWS is the same, for sequences that are whole in the step and see only
   * themselves.
   * vector1, if it is given, holds each head's sink: the score of one more key, with no value.
   * vector2 is the vector1 that the keys were divided by, and multiplies their queries.
   * With keys from rows, vector3 may be [heads][2 r + 1]: what each head adds to the score of a key
   * that lies -r to r positions after its query. Keys further away count as r away.
   * With keys from pages and a `cap`, each score becomes cap * tanh(score / cap).
   * Under TANDEM_MASK_CHOSEN, in2 is what INDEX_SELECT chose for each KV head.
   * Under TANDEM_SEES_AHEAD, a row also sees the rest of its segment, which is in the step. */
  TANDEM_OP_ATTENTION = 12,
  /* out0 = each row of in0, followed by that of in1. */
  TANDEM_OP_CONCATENATE = 13,
  /* LINEAR for images, on the `window` by `window` pixels around each one, with zeros past the
   * edges. The window is 1 or 3. A weight is of a float type, and its columns are
   * [in0's blocks of channels][window][window][TANDEM_BLOCK]. */
  TANDEM_OP_CONVOLVE = 14,
  /* out0 = [activation]((in0 - mean) / deviation * vector0 + vector1), where each head_dim
   * channels of an image have their mean and deviation over all its pixels. */
  TANDEM_OP_GROUP_NORM = 15,
  /* out0 = scale * in0, or scale * tanh(in0 / scale) under TANDEM_CAPPED. */
  TANDEM_OP_SCALE = 16,
  /* out0 = the columns of in0 from first_column on, or those that vector0 lists. */
  TANDEM_OP_SLICE = 17,
  /* out0 = the indices of the largest values of in0, the lower first on a tie, and then their
   * shares of its softmax, each times its value in vector0 if that is given. With the activation
   * TANDEM_SIGMOID, the shares are the sigmoids of in0, vector1 may be added to them for the choice
   * alone, and TANDEM_AMONG_CHOSEN divides them by their sum plus epsilon. Under TANDEM_GROUPED,
   * only the `window` groups of head_dim experts whose best two have the largest sums are chosen
   * from. */
  TANDEM_OP_ROUTE = 18,
  /* out0 = the sum, in ascending order over the experts that the route in1 names, of
   * share * down(activation(gate(in0)) * up(in0)). Weights 0 to 2 are gate, up and down, and the
   * vectors their biases, if any. Each holds one expert after another, with padded rows. Under
   * TANDEM_CAPPED, gate is at most `scale`, and up is kept within +-scale and then raised by 1.
   * Without weight 1, an expert is down(activation(gate(in0))).
   * If vector3 is given, it says where each expert lies in the weights, or is negative for one to
   * leave out, and the sum starts from what out0 holds. The host changes it between runs.
   * The op may come in two halves. Under TANDEM_WIDENING there is no down, and out0 is the padded
   * inner values of each expert, in the route's order. It may be Q8. Under TANDEM_NARROWING, in0 is
   * those values, and weight 0 is down. */
  TANDEM_OP_EXPERTS = 19,
  /* Advances `delta` by in0, which is all queries, keys and values. They pass a convolution by
   * vector0, [taps][columns], and SiLU; queries and keys are then brought to length 1. A head
   * decays by exp(vector1 * softplus(in1 + vector2)), and learns at the rate sigmoid(in2).
   * out0 = each head's result / rms * vector3 * silu(in3). It may be Q8 as for ATTENTION.
   * Any activation but the identity takes the place of that last SiLU. */
  TANDEM_OP_DELTA_RULE = 20,
  /* Advances the tandem_conv_layer in `params` by in0, times in1 if that is given. out0 = the
   * activation of its convolution by vector0, [taps][columns], plus vector1, and then times in2.
   * vector1 and in2 may be absent, and out0 may be Q8. */
  TANDEM_OP_CAUSAL_CONVOLVE = 21,
  /* Advances the tandem_scan_layer in `params` by in0, which is every x, then every B and then
   * every C. A head's dt is softplus(in1 + vector1), or the shortest step if that is longer. Its
   * state S becomes exp(dt * vector0) S + dt x B. out0 = (S C + vector2 * x) * silu(in2). */
  TANDEM_OP_SELECTIVE_SCAN = 22,
  /* Stores the keys in0 and the values in1 in the tandem_entry_layer in `params`. */
  TANDEM_OP_ENTRY_WRITE = 23,
  /* out0 = causal attention over the tandem_entry_layer in `params`. A score is scale times the
   * product of the query in0 with the key, plus that of in1 with the value if in1 is given. If in2
   * is given, it is what INDEX_SELECT chose among runs of `window` positions, and a row sees only
   * those and the positions after the last whole run. Spans count the positions that a row sees.
   * out0 may be Q8 as for ATTENTION. Without in2 it takes TANDEM_SKIP_FIRST. */
  TANDEM_OP_ENTRY_ATTENTION = 24,
  /* Stores the keys in0 in the tandem_index_layer in `params`. */
  TANDEM_OP_INDEX_WRITE = 25,
  /* out0 = the numbers of the best keys of the tandem_index_layer in `params` that a row sees, in
   * ascending order, and then zeros if it sees too few. The earlier wins a tie. A key's score is
   * the sum over the heads of in0 of relu(query * key), each times its value in in1 if that is
   * given. With blocks, each head has a list of its own, and a block's score is its largest
   * query * key. */
  TANDEM_OP_INDEX_SELECT = 26,
  /* out0 = scale * the sum of each head of in0, or under TANDEM_GROUPED that of all the heads. */
  TANDEM_OP_SUM = 27,
  /* out0 = in0, except in the step's given rows. There it is the given values from first_column
   * on, which are added to in0 under TANDEM_ADDING. */
  TANDEM_OP_INSERT = 28,
  /* out0 = in0, but at least vector0 and at most vector1, which have one value each. */
  TANDEM_OP_CLAMP = 29
};

enum tandem_op_flag {
  TANDEM_OUTPUT_ROWS = 1, /* The op works on the step's output_rows, not its rows. */
  TANDEM_BY_POSITION = 2,
  TANDEM_CENTER = 4,
  TANDEM_GATED = 8,
  TANDEM_SKIP_FIRST = 16, /* Position 0 holds no key, and is not among the step's rows. */
  TANDEM_HALVING = 32,    /* The windows are two pixels apart. */
  TANDEM_PAD_AFTER = 64,  /* A window starts at its pixel, and is not centred on it. */
  TANDEM_DOUBLING = 128,  /* Each pixel of in0 counts as two by two, up to the size of out0. */
  TANDEM_CAPPED = 256,
  TANDEM_AMONG_CHOSEN = 512, /* A route's softmax is over the chosen values alone. */
  TANDEM_BY_TYPE = 1024,
  TANDEM_WHOLE_GAIN = 4096,
  TANDEM_GROUPED = 8192,
  TANDEM_WIDENING = 16384,
  TANDEM_NARROWING = 32768,
  TANDEM_SEES_AHEAD = 65536,
  TANDEM_ADDING = 131072,
  /* A row sees nothing before its segment. The next free flag is 524288. */
  TANDEM_FROM_SEGMENT = 262144
};

enum tandem_activation {
  TANDEM_IDENTITY = 0,
  TANDEM_SILU = 1,
  TANDEM_GELU_TANH = 2,
  TANDEM_GELU_ERF = 3,
  TANDEM_GELU_QUICK = 4, /* x * sigmoid(1.702 x) */
  TANDEM_RELU = 5,
  TANDEM_SIGMOID = 6,
  TANDEM_RELU_SQUARED = 7,
  TANDEM_SOFTPLUS = 8,
  TANDEM_SIGNED_ROOT = 9 /* sign(x) * sqrt(max(|x|, 1e-6)). Only ACTIVATE takes it. */
};

enum tandem_key_source {
  TANDEM_KEYS_FROM_PAGES = 0,
  TANDEM_KEYS_FROM_IMAGES = 1,
  TANDEM_KEYS_FROM_ROWS = 2
};

/* A block is a sequence's rows in this step. Each of them sees the `window` positions before the
 * block, or all if that is 0, and then the whole block, or the block up to itself. */
enum tandem_mask {
  TANDEM_MASK_CAUSAL = 0,
  TANDEM_MASK_WINDOW = 1,
  TANDEM_MASK_BLOCK = 2,
  TANDEM_MASK_CAUSAL_BLOCK = 3,
  TANDEM_MASK_NONE = 4, /* Keys from images or rows take this or TANDEM_MASK_CAUSAL. */
  TANDEM_MASK_BAND = 5, /* For keys from rows: those less than `window` away, on either side. */
  /* Causal, within chosen blocks of `window` positions, of which the last is the row's own. Spans
   * count the positions in those blocks. */
  TANDEM_MASK_CHOSEN = 6,
  TANDEM_MASK_PREFIX = 7, /* Every row sees the first `window` positions, whatever its own. */
  TANDEM_MASK_SEGMENT = 8 /* A row sees all of its segment, and nothing else. */
};

/* The start of a struct that one kind of op defines for its own settings and further operands. A
 * pack that is given one for another kind of op answers TANDEM_UNSUPPORTED. */
typedef struct tandem_params {
  uint32_t size; /* The size of the whole struct. */
} tandem_params;

/* An op, and all that it points to, outlives its prepared kernel. Absent operands are NULL. */
typedef struct tandem_op {
  uint32_t size;
  uint32_t kind;
  const tandem_tensor* inputs[TANDEM_MAX_OPERANDS];
  const tandem_tensor* outputs[TANDEM_MAX_OPERANDS];
  const tandem_tensor* vectors[TANDEM_MAX_OPERANDS];
  const tandem_weight* weights[TANDEM_MAX_OPERANDS];
  const tandem_kv_layer* kv;
  uint32_t flags;
  uint32_t activation;
  uint32_t keys;
  uint32_t mask;
  int32_t window; /* Under TANDEM_MASK_WINDOW, position p sees p - window + 1 to p. */
  int32_t head_dim;
  float epsilon;
  float scale;
  const tandem_delta_layer* delta;
  int64_t first_column;
  const tandem_params* params;
  float cap;
  int32_t reserved;
  /* If head_count is above 0, the op works on only that many heads from first_head on, and leaves
   * the others' outputs alone. They are KV heads for KV_WRITE and ATTENTION, where the layer's
   * offset is where head 0 would lie, and query heads for ENTRY_ATTENTION. */
  int32_t first_head;
  int32_t head_count;
} tandem_op;

enum tandem_kernel_flag {
  /* The kernel runs outside the host's parallel region: its tasks come one by one from the calling
   * thread. This suits kernels that have threads or a device of their own. */
  TANDEM_RUNS_OUTSIDE = 1
};

/* A prepared op. Its phases run in order; a phase's tasks run in any order on any threads. */
typedef struct tandem_kernel {
  uint32_t size;
  uint32_t flags;
  void* state;
  int64_t phases;
  int64_t scratch_bytes;   /* Each thread has its own, which lasts for one task. */
  int64_t workspace_bytes; /* Shared by the threads; lasts through the phases of one step. */
} tandem_kernel;

typedef struct tandem_task {
  uint32_t size;
  int32_t phase;
  int64_t index;
  const tandem_step* step;
  void* scratch;
  void* workspace;
} tandem_task;

/* ---- Training ---- */

enum { TANDEM_PRODUCT_SCRATCH = 512 * 1024 };

/* c = [c +] scale * a * b in host memory, where a is [rows, depth] and b is [depth, columns].
 * Strides count floats, along the first axis and then the second; one of each pair is 1. */
typedef struct tandem_product {
  uint32_t size;
  uint32_t accumulate;
  int64_t rows;
  int64_t columns;
  int64_t depth; /* At least 1. */
  const float* a;
  int64_t a_strides[2];
  const float* b;
  int64_t b_strides[2];
  float* c;
  int64_t c_stride;
  void* scratch; /* TANDEM_PRODUCT_SCRATCH bytes, aligned to 64. */
  float scale;
  int32_t reserved;
} tandem_product;

/* ---- The pack ---- */

/* The host never reads or writes a CUDA device's memory itself. */
enum tandem_device { TANDEM_DEVICE_CPU = 0, TANDEM_DEVICE_CUDA = 1 };

typedef struct tandem_device_info {
  uint32_t size;
  char name[124];           /* NUL-terminated. */
  char runtime_version[32]; /* NUL-terminated. */
  int64_t total_bytes;
  int64_t free_bytes;
} tandem_device_info;

/* Functions that return an int return a tandem_status. */
typedef struct tandem_pack {
  uint32_t size;
  uint32_t abi_version;
  const char* name;
  const char* numerics;
  uint32_t device;
  int32_t priority; /* Each op goes to the highest pack that offers it. The portable pack has 0. */

  /* Device memory is aligned to 64 bytes, with undefined content. Any thread may call these, even
   * during a step. A copy is complete when its call returns, and waits for no queued run. */
  int (*allocate)(int64_t bytes, void** buffer, tandem_error* error);
  void (*release)(void* buffer, int64_t bytes);
  int (*upload)(void* device, const void* host, int64_t bytes, tandem_error* error);
  int (*download)(void* host, const void* device, int64_t bytes, tandem_error* error);

  /* Returns the bytes that `weight` needs, or 0 if the pack has no layout for it. A pack with a
   * layout offers EMBED and LINEAR on it. Both are NULL in a pack without layouts. Tiles of one
   * weight may be written from several threads at once. */
  int64_t (*weight_bytes)(const tandem_weight* weight);
  int (*write_tile)(const tandem_weight* weight, const tandem_weight_tile* tile,
                    tandem_error* error);

  /* count_tasks and run must not allocate. A device reports a failed run from `synchronize`. */
  int (*prepare)(const tandem_op* op, tandem_kernel* kernel, tandem_error* error);
  int64_t (*count_tasks)(const void* state, const tandem_step* step, int32_t phase);
  void (*run)(const void* state, const tandem_task* task);
  void (*destroy)(void* state);

  /* These serve devices with a queue of their own, and are NULL on a CPU. begin_step copies a
   * step's arrays and row counts to the device, so that a graph captured for more rows can skip
   * those past the step's. The runs between capture_begin and capture_end become a graph for
   * `launch`. A run takes only the counts from its task's step: they are the most that the begun
   * step may have. */
  int (*begin_step)(const tandem_step* step, tandem_error* error);
  int (*synchronize)(tandem_error* error);
  int (*capture_begin)(tandem_error* error);
  int (*capture_end)(void** graph, tandem_error* error);
  int (*launch)(void* graph, tandem_error* error);
  void (*destroy_graph)(void* graph);

  /* Optional, for training. Both work on the calling thread. An element of a product does not
   * depend on which others are computed with it. softmax turns a multiple of 16 values into
   * probabilities, and gives the largest value and the sum of exp(value - largest). */
  void (*multiply)(const tandem_product* product);
  void (*softmax)(float* values, int64_t count, float* largest, float* sum);

  /* Optional, for devices with memory of their own. allocate_host gives host memory that is
   * faster to copy. */
  int (*describe_device)(tandem_device_info* info, tandem_error* error);
  int (*allocate_host)(int64_t bytes, void** buffer, tandem_error* error);
  void (*release_host)(void* buffer, int64_t bytes);

  /* Optional, all or none: the window that the device maker's profiler records, and named ranges in
   * it. Any thread may call them. */
  int (*profiler_start)(tandem_error* error);
  int (*profiler_stop)(tandem_error* error);
  uint64_t (*range_begin)(const char* label);
  void (*range_end)(uint64_t range);
} tandem_pack;

/* The host calls these entry points in this order. */

/* Reports whether this CPU or driver can run the pack. It, and whatever runs when the library
 * loads, must use only the platform's base instruction set. */
int tandem_pack_supported(tandem_error* error);

/* Counts the elements of `tensor`, to show that both sides read a descriptor alike. Optional. */
int tandem_pack_abi_probe(const tandem_tensor* tensor, int64_t* elements, tandem_error* error);

const tandem_pack* tandem_pack_get(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,performance-enum-size) */

#endif /* TANDEM_KERNEL_PACK_H_ */
