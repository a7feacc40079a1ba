#pragma once

#include "engine/speculative/draft_learner.h"
#include "runtime/exec/op_sequence.h"
#include "train/data/dataset.h"

namespace tandem::train {

// One attempt at a better draft, with what the held-out traffic said of it.
struct Round {
  int64_t time = 0;  // In Unix time.
  int64_t samples = 0;
  double acceptance_length = 0;
  double expected_speedup = 0;
  bool is_taken_up = false;
};

// What rounds.json holds.
struct Learning {
  static constexpr int kVersion = 1;

  [[nodiscard]] std::string to_json(bool has_stopped = false) const;

  bool has_draft = false;   // Until then, the folder's draft is not worth running.
  int64_t next_sample = 0;  // The last round saw those with lower numbers.
  std::vector<Round> rounds;
};

// The folder of `serve --learn`. The server adds samples to it, and another process trains on them.
class LearnFolder {
 public:
  // `target` must outlive this.
  LearnFolder(std::filesystem::path folder, const Checkpoint& target, std::string model_name)
      : folder_(std::move(folder)), target_(target), model_name_(std::move(model_name)) {}

  [[nodiscard]] const Checkpoint& target() const { return target_; }
  [[nodiscard]] const std::string& model_name() const { return model_name_; }
  [[nodiscard]] std::filesystem::path draft() const { return folder_ / "draft"; }
  [[nodiscard]] std::filesystem::path data() const { return folder_ / "data"; }

  [[nodiscard]] bool is_whole() const;
  // Returns when a sample last came or went.
  [[nodiscard]] std::filesystem::file_time_type last_change() const;
  // Makes what is missing, and refuses what is not ours. A new draft is a copy of `start`, if any.
  void prepare(const Device& device, const std::optional<std::filesystem::path>& start = {}) const;
  // Makes the data's folder unless it is there, since a user may delete it at any time.
  [[nodiscard]] DatasetInfo prepare_data() const;

  [[nodiscard]] Learning read_learning() const;
  void write(const Learning& learning) const;
  // `save` fills an empty folder, which then takes the draft's place at once.
  void replace_draft(const std::function<void(const std::filesystem::path&)>& save) const;

  struct Stock {
    uint64_t bytes = 0;
    int64_t samples = 0;
    int64_t next_sample = 0;
  };
  // Deletes the oldest samples until the others take at most `most_bytes`.
  Stock trim_data(uint64_t most_bytes = UINT64_MAX) const;
  void write_sample(const DatasetInfo& info, int64_t number, const ServedText& text) const;

 private:
  [[nodiscard]] std::filesystem::path rounds_file() const { return folder_ / "rounds.json"; }

  std::filesystem::path folder_;
  const Checkpoint& target_;
  std::string model_name_;
};

}  // namespace tandem::train
