#include "train/data/batch_source.h"

#include <algorithm>
#include <numeric>

#include "train/random.h"

namespace tandem::train {
namespace {

constexpr double kVocabularyCoverage = 0.98;
constexpr int kVocabularyUnit = 1024;

PackedBatch empty_batch(int64_t rows, int64_t taps, int64_t width, int total_seq_len) {
  return {
      Matrix::zeros(rows, taps * width), Matrix::zeros(rows, width), {}, {}, {}, {}, total_seq_len};
}

class SamplePacker final : public BatchSource {
 public:
  SamplePacker(DatasetInfo info, std::span<const Sample> samples, const Packing& packing)
      : info_(std::move(info)),
        samples_(samples),
        packing_(packing),
        shift_(packing.type == DraftType::eagle3 ? 1 : 0) {
    for (int epoch = 0; epoch < packing.epochs.value_or(0); ++epoch) {
      size_ = size_.value_or(0) + std::ssize(pack_epoch(epoch));
    }
  }

  [[nodiscard]] std::optional<int64_t> size() const override { return size_; }

  [[nodiscard]] PackedBatch read(int64_t number) override {
    while (number >= first_number_ + std::ssize(packs_)) {
      first_number_ += std::ssize(packs_);
      packs_ = pack_epoch(next_epoch_++);
    }
    const Members& members = packs_[number - first_number_];
    int rows = 0;
    for (const Sample* sample : members) rows += sample->length() - shift_;
    PackedBatch batch =
        empty_batch(rows, std::ssize(info_.taps), info_.hidden_size, packing_.total_seq_len);
    for (const Sample* sample : members) append(*sample, batch);
    Random random(Purpose::noise, {packing_.seed.value_or(0), static_cast<uint64_t>(number)});
    for (int row = 0; row < rows && packing_.noise > 0; ++row) {
      random.add_noise(batch.hidden_states[row], static_cast<float>(packing_.noise));
    }
    return batch;
  }

 private:
  using Members = std::vector<const Sample*>;

  // Each sample goes into the first of the last few batches that has space for it.
  [[nodiscard]] std::vector<Members> pack_epoch(uint64_t epoch) const {
    constexpr size_t kOpenBatches = 8;
    Members order;
    for (const Sample& sample : samples_) order.push_back(&sample);
    if (packing_.seed) Random(Purpose::order, {*packing_.seed, epoch}).shuffle(std::span(order));
    std::vector<Members> packs;
    std::vector<int> room;
    for (const Sample* sample : order) {
      const int rows = sample->length() - shift_;
      size_t place = packs.size() - std::min(packs.size(), kOpenBatches);
      while (place < packs.size() && room[place] < rows) ++place;
      packs.resize(std::max(packs.size(), place + 1));
      room.resize(packs.size(), packing_.total_seq_len);
      packs[place].push_back(sample);
      room[place] -= rows;
    }
    return packs;
  }

  // EAGLE-3 pairs each token with the taps of the token before, so it has no row for the first.
  void append(const Sample& sample, PackedBatch& batch) const {
    const Tensor states = sample.read_states(info_);
    const auto taps = std::ssize(info_.taps);
    const int32_t document = batch.document_ids.empty() ? 0 : batch.document_ids.back() + 1;
    for (int position = shift_; position < sample.length(); ++position) {
      const int row = batch.rows();
      for (int64_t tap = 0; tap < taps; ++tap) {
        decode_row(states.type, states.row((position - shift_) * (taps + 1) + tap),
                   batch.hidden_states[row].subspan(tap * states.columns, states.columns));
      }
      decode_row(states.type, states.row(position * (taps + 1) + taps),
                 batch.verifier_last_hidden_states[row]);
      batch.input_ids.push_back(sample.tokens[position]);
      batch.loss_mask.push_back(sample.loss_mask[position]);
      batch.position_ids.push_back(position);
      batch.document_ids.push_back(document);
    }
  }

  DatasetInfo info_;
  std::span<const Sample> samples_;
  Packing packing_;
  int shift_;
  std::optional<int64_t> size_;

  std::vector<Members> packs_;  // The batches of one epoch.
  int64_t first_number_ = 0;
  uint64_t next_epoch_ = 0;
};

class SyntheticSource final : public BatchSource {
 public:
  SyntheticSource(const DraftConfig& config, int rows, uint64_t seed)
      : batch_(empty_batch(rows, std::ssize(config.taps), config.layers.hidden_size, rows)) {
    Random random(Purpose::synthetic, {seed});
    for (int row = 0; row < rows; ++row) {
      // The sum of three such terms has a variance of 1, and is nearly normal.
      for (int term = 0; term < 3; ++term) {
        random.add_noise(batch_.hidden_states[row], 1);
        random.add_noise(batch_.verifier_last_hidden_states[row], 1);
      }
      batch_.input_ids.push_back(static_cast<TokenId>(random.below(config.layers.vocab_size)));
      batch_.position_ids.push_back(row + 1);
    }
    batch_.loss_mask.assign(rows, 1);
    batch_.document_ids.assign(rows, 0);
  }

  [[nodiscard]] std::optional<int64_t> size() const override { return std::nullopt; }
  [[nodiscard]] PackedBatch read(int64_t /*number*/) override { return batch_; }

 private:
  PackedBatch batch_;
};

}  // namespace

std::unique_ptr<BatchSource> pack_samples(const DatasetInfo& info, std::span<const Sample> samples,
                                          const Packing& packing) {
  return std::make_unique<SamplePacker>(info, samples, packing);
}

std::unique_ptr<BatchSource> repeat_synthetic(const DraftConfig& config, int total_seq_len,
                                              uint64_t seed) {
  return std::make_unique<SyntheticSource>(config, total_seq_len, seed);
}

std::vector<TokenId> choose_vocabulary(std::span<const Sample> samples, int vocab_size,
                                       std::optional<int> size) {
  std::vector<int64_t> counts(vocab_size);
  for (const Sample& sample : samples) {
    for (int i = 0; i < sample.length(); ++i) counts[sample.tokens[i]] += sample.loss_mask[i];
  }
  std::vector<TokenId> tokens(vocab_size);
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::sort(tokens, {}, [&](TokenId token) { return std::pair(-counts[token], token); });
  if (!size) {
    double missing =
        kVocabularyCoverage * static_cast<double>(std::reduce(counts.begin(), counts.end()));
    int needed = 1;
    while ((missing -= static_cast<double>(counts[tokens[needed - 1]])) > 0) ++needed;
    size = std::min<int>(vocab_size, static_cast<int>(round_up(needed, kVocabularyUnit)));
  }
  tokens.resize(*size);
  std::ranges::sort(tokens);
  return tokens;
}

}  // namespace tandem::train
