#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "base/token.h"
#include "tandem/kernel_pack.h"

namespace tandem {

// A sequence's pages in its model's cache groups, if there are any. tandem_step describes them.
struct CacheGroupPages {
  int groups = 0;
  const int32_t* table = nullptr;
  const int32_t* working = nullptr;
  int sure_end = 0;
};

// What a row has beside its token and position. tandem_step describes each of these.
struct RowPlace {
  static RowPlace of_text(int position, int rotary_position) {
    return {{rotary_position, rotary_position, rotary_position}, {position, position + 1}};
  }

  std::array<int32_t, 3> coordinates;
  std::array<int32_t, 2> segment;
  std::span<const float> given = {};  // These values must last until the step has run.
};

// One step's work: the next tokens of any number of sequences, side by side without padding.
// Clearing keeps the memory, so a batch that is reused stops allocating.
class Batch {
 public:
  // Page p starts at byte p * page_bytes of `pages`.
  Batch(std::span<std::byte> pages, int64_t page_bytes) : pages_(pages), page_bytes_(page_bytes) {}

  void clear();

  // Adds one or more tokens of a sequence, and asks for the results of the last `outputs` of them.
  // `page_table` covers them and all earlier positions, and must last until the step has run.
  void add(std::span<const TokenId> tokens, int first_position, std::span<const int32_t> page_table,
           int outputs, const CacheGroupPages& groups = {});

  // Adds a token that follows the row `parent` in place of that sequence's next row, and asks for
  // its result. Its page table is that sequence's, but for a copy of the token's own page.
  void add_branch(TokenId token, int parent, std::span<const int32_t> page_table);

  // Adds a whole text to a batch that has no pages, and asks for the results of `outputs` tokens
  // from `first_output` on. Tokens have the type 1 from `typed_from` on, and 0 before.
  void add_whole(std::span<const TokenId> tokens, int typed_from, int first_output, int outputs);

  // Changes a row that has been added. At first it is text, whose rotary position is its position.
  void place(int row, const RowPlace& place);
  [[nodiscard]] RowPlace place_of(int row) const;

  // Gives the sequence that was added last a LoRA adapter, which must last until the step has run.
  void adapt(const tandem_low_rank* adapter);

  [[nodiscard]] int rows() const { return static_cast<int>(tokens_.size()); }
  [[nodiscard]] int output_rows() const { return static_cast<int>(outputs_.size()); }

  // Returns the positions that sparse attention has left out, summed over layers and over every
  // step that ran from this batch.
  [[nodiscard]] uint64_t skipped_keys() const { return skipped_keys_; }

  // Returns a view for the packs, which is valid until the batch changes.
  [[nodiscard]] tandem_step step(int threads) const;

 private:
  void add_row(TokenId token, int position);

  std::span<std::byte> pages_;
  int64_t page_bytes_;
  std::vector<TokenId> tokens_;
  std::vector<int32_t> positions_;
  std::vector<int32_t> row_pages_;
  std::vector<int32_t> outputs_;
  std::vector<int32_t> first_rows_{0};
  std::vector<const int32_t*> page_tables_;
  int groups_ = 0;
  std::vector<const int32_t*> group_tables_;
  std::vector<const int32_t*> working_pages_;
  std::vector<int32_t> sure_ends_;
  std::vector<int32_t> token_types_;
  std::vector<int32_t> coordinates_;
  std::vector<int32_t> segments_;
  std::vector<const float*> given_rows_;
  size_t given_width_ = 0;
  std::vector<const tandem_low_rank*> adapters_;
  bool has_adapters_ = false;
  std::vector<int32_t> parents_;
  mutable int64_t skipped_keys_ = 0;
};

// A step's results: one row for each output row of the batch, in the order in which they were
// added. They are valid until the next step.
struct Rows {
  const float* data = nullptr;
  int count = 0;
  int64_t width = 0;
  int64_t stride = 0;

  [[nodiscard]] std::span<const float> operator[](int64_t row) const {
    return {data + row * stride, static_cast<size_t>(width)};
  }
  [[nodiscard]] Rows slice(int first, int rows) const {
    return {data + first * stride, rows, width, stride};
  }
};

}  // namespace tandem
