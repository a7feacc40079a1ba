#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "models/checkpoint.h"
#include "models/draft/config.h"

namespace tandem {

// A folder in the speculators library's layout. Tensors have that library's names, without
// ".weight".
class DraftCheckpoint {
 public:
  // Returns true if `path` is such a folder, and not a standalone model.
  static bool is_at(const std::filesystem::path& path);

  // Refuses a draft that was made for another model than `target`.
  DraftCheckpoint(const std::filesystem::path& folder, const Checkpoint& target);

  [[nodiscard]] const DraftConfig& config() const { return config_; }
  // Returns the target's token for each row of the head.
  [[nodiscard]] const std::vector<TokenId>& vocabulary() const { return vocabulary_; }

  [[nodiscard]] const WeightFiles& files() const { return files_; }
  [[nodiscard]] TensorMap tensors() const;
  [[nodiscard]] bool has(const std::string& name) const;
  [[nodiscard]] Tensor read(const std::string& name, int64_t rows, int64_t columns) const;

  // These return true unless the tensor is absent or just a copy of the target's, at any precision.
  [[nodiscard]] bool has_own_embedding() const;
  [[nodiscard]] bool has_own_head(const Checkpoint& target) const;

 private:
  void read_vocabulary();
  void check_target(const Checkpoint& target) const;

  std::filesystem::path folder_;
  DraftConfig config_;
  WeightFiles files_;
  std::vector<TensorList> lists_;
  std::vector<TokenId> vocabulary_;
};

}  // namespace tandem
