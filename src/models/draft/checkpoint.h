#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "formats/tensor_file.h"
#include "models/draft/config.h"

namespace tandem {

// A folder in the speculators library's layout. Tensors go by their names there, without ".weight".
class DraftCheckpoint {
 public:
  // Whether `path` is such a folder, and not a model of its own.
  static bool is_at(const std::filesystem::path& path);

  // Refuses a draft that was made for another model than `target`.
  DraftCheckpoint(const std::filesystem::path& folder, const Checkpoint& target);

  [[nodiscard]] const DraftConfig& config() const { return config_; }
  // The target's token for each row of the head.
  [[nodiscard]] const std::vector<TokenId>& vocabulary() const { return vocabulary_; }

  [[nodiscard]] bool has(const std::string& name) const;
  [[nodiscard]] Tensor read(const std::string& name, int64_t rows, int64_t columns) const;

  // Whether these are other than copies of the target's, at any precision.
  [[nodiscard]] bool has_own_embedding() const;
  [[nodiscard]] bool has_own_head(const Checkpoint& target) const;

 private:
  [[nodiscard]] const SafetensorsFile& file_with(const std::string& full_name) const;
  void read_vocabulary();
  void check_target(const Checkpoint& target) const;

  std::filesystem::path folder_;
  DraftConfig config_;
  std::vector<SafetensorsFile> files_;
  std::vector<TokenId> vocabulary_;
};

// The matrix that gives a model's logits.
Tensor read_output_matrix(const Checkpoint& checkpoint);

}  // namespace tandem
