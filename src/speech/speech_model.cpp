#include "speech/speech_model.h"

#include <numeric>

#include "models/estimates.h"
#include "speech/recording.h"

namespace tandem::speech {
namespace {

constexpr int kSlotPages = pages_for(SpeechConfig::kWindowPositions);

// Puts every `stride`th row side by side with its neighbours, a channel at a time.
Rows with_neighbours(const Rows& rows, int stride, std::vector<float>& memory) {
  const int count = rows.count / stride;
  memory.assign(count * 3 * rows.width, 0);
  for (int row = 0; row < count; ++row) {
    for (int tap = 0; tap < 3; ++tap) {
      const int source = row * stride + tap - 1;
      if (source < 0 || source >= rows.count) continue;
      float* out = &memory[row * 3 * rows.width + tap];
      const float* in = rows[source].data();
      for (int64_t channel = 0; channel < rows.width; ++channel) out[3 * channel] = in[channel];
    }
  }
  return {memory.data(), count, 3 * rows.width, 3 * rows.width};
}

}  // namespace

uint64_t estimate_memory(const Checkpoint& checkpoint, const SpeechOptions& options,
                         const Pack& pack) {
  // The stages' arenas and inputs hold about this many values of the model's width at each
  // position.
  constexpr uint64_t kValues = 16;
  const uint64_t row_bytes = (kValues + checkpoint.speech()->tapped_layers.size()) *
                             checkpoint.info().hidden_size * sizeof(float);
  return estimate_weight_bytes(checkpoint, options.model.weights, pack) +
         SpeechConfig::kWindowPositions * row_bytes +
         state_layout_of(checkpoint, kv_type(options.model, pack)).page_bytes() * kSlotPages *
             SpeechModel::kSlots;
}

SpeechModel::SpeechModel(const Checkpoint& checkpoint, const SpeechOptions& options,
                         const Device& device)
    : config_(*checkpoint.speech()),
      profiler_(device.profiler),
      model_(load_model(checkpoint, options.model, device)),
      stem_(device, model_->stages()[0], Capability::hidden_states, kWindowFrames, options.eager),
      encoder_(device, model_->stages()[1], Capability::hidden_states,
               SpeechConfig::kWindowPositions, options.eager),
      decoder_(device, model_->graph(), Capability::logits, kSlots * model_->info().context_length,
               options.eager),
      memory_(device.packs.front(), model_->state_layout().page_bytes() * kSlots * kSlotPages),
      pages_(size_t{kSlots} * kSlotPages),
      batch_(memory_.bytes(), model_->state_layout().page_bytes()) {
  std::iota(pages_.begin(), pages_.end(), 0);
}

Rows SpeechModel::run(GraphRunner& stage, std::span<const Rows> inputs) {
  ++(stage.is_eager() ? steps_.eager : steps_.replayed);
  return stage.run(batch_, inputs);
}

std::span<const int32_t> SpeechModel::pages_of(int slot) const {
  return std::span(pages_).subspan(size_t{kSlotPages} * slot, kSlotPages);
}

std::span<const Rows> SpeechModel::encode(int slot, std::span<const float> features) {
  const Profiler::Step profiled(profiler_, [] { return std::string("encode_sound"); });
  const std::vector<TokenId> unread(kWindowFrames);
  std::vector<float> memory;
  batch_.clear();
  batch_.add_whole(unread, kWindowFrames, 0, kWindowFrames);
  Rows input = with_neighbours({features.data(), kWindowFrames, config_.mel_bins, config_.mel_bins},
                               1, memory);
  input = with_neighbours(run(stem_, {&input, 1}), 2, memory);
  batch_.clear();
  batch_.add(std::span(unread).first(input.count), 0, pages_of(slot), 0);
  run(encoder_, {&input, 1});
  return encoder_.taps();
}

std::vector<SpeechModel::Decoded> SpeechModel::decode(std::span<const Tokens> all) {
  const Profiler::Step profiled(profiler_, [&] { return fmt::format("decode_({})", all.size()); });
  batch_.clear();
  for (const auto& [slot, ids, position, outputs] : all)
    batch_.add(ids, position, pages_of(slot), outputs);
  const Rows logits = run(decoder_, {});
  std::vector<Decoded> results;
  int row = 0;
  int output = 0;
  for (const Tokens& own : all) {
    const auto count = static_cast<int>(own.ids.size());
    results.push_back({logits.slice(output, own.outputs), {}});
    for (const Rows& tap : decoder_.taps()) results.back().queries.push_back(tap.slice(row, count));
    row += count;
    output += own.outputs;
  }
  return results;
}

}  // namespace tandem::speech
