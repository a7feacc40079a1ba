#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "formats/tensor_file.h"
#include "models/checkpoint.h"

// What `draft collect` writes and `draft train` reads. docs/guides/training.md has the format.
namespace tandem::train {

// The content of dataset.json.
struct DatasetInfo {
  static constexpr int kVersion = 2;

  std::string model;      // The model's name, as the user gave it.
  std::string signature;  // It is equal for all quantisations of a model.
  int hidden_size = 0;
  std::vector<int> taps;
  // These two determine the samples, together with their prompts. Data of version 1 has neither.
  std::string weights_hash;
  std::map<std::string, std::string> settings;

  static DatasetInfo of(const Checkpoint& target, std::string name, std::vector<int> taps);
  static bool is_in(const std::filesystem::path& folder);
  // Refuses data that came from a model other than `target`.
  static DatasetInfo read(const std::filesystem::path& folder, const Checkpoint& target);
  void write(const std::filesystem::path& folder) const;

  // Each token has its taps, and then the last layer's state.
  [[nodiscard]] int64_t states_per_token() const { return std::ssize(taps) + 1; }
};

// A prompt and its reply.
struct Sample {
  std::filesystem::path file;
  std::vector<TokenId> tokens;
  std::vector<uint8_t> loss_mask;

  static std::filesystem::path file_for(const std::filesystem::path& folder, size_t number);
  static size_t number_of(const std::filesystem::path& file);
  // The files that `folder` holds, in the order of their prompts.
  static std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder);
  static void make_folder(const std::filesystem::path& folder);
  static Sample read(const std::filesystem::path& file, int vocab_size);

  [[nodiscard]] int length() const { return static_cast<int>(tokens.size()); }

  // Returns the sample's hidden states, with states_per_token() rows for each token.
  [[nodiscard]] Tensor read_states(const DatasetInfo& info) const;
  void write(const DatasetInfo& info, const TensorWriter::RowSource& states) const;
};

struct Dataset {
  DatasetInfo info;
  std::vector<Sample> samples;  // In the order of their prompts.

  static Dataset open(const std::filesystem::path& folder, const Checkpoint& target);
};

// Reads a file that tandem wrote, and so cannot be downloaded again as JsonValue::read() advises.
JsonValue read_own_json(const std::filesystem::path& file, std::string_view cure);

// Only this user can open the folder, unless it was there already.
void make_private_folder(const std::filesystem::path& folder);

}  // namespace tandem::train
