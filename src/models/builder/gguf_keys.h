#pragma once

#include <set>

#include "formats/gguf.h"
#include "models/builder/bounds.h"

namespace tandem {

// A GGUF file's keys under one prefix. It remembers which were read, so that the rest can be
// refused. A value outside its bounds is an Error that names the key.
class GgufKeys {
 public:
  // `metadata` outlives this.
  GgufKeys(const GgufMetadata& metadata, std::string prefix)
      : metadata_(&metadata), prefix_(std::move(prefix)) {}

  [[nodiscard]] const GgufMetadata& metadata() const { return *metadata_; }

  std::optional<double> number(std::string_view key, Bounds bounds);
  std::optional<int> integer(std::string_view key, Bounds bounds);
  std::optional<bool> boolean(std::string_view key) { return metadata_->boolean(use(key)); }
  std::optional<std::string> string(std::string_view key) { return metadata_->string(use(key)); }
  const std::vector<std::string>* strings(std::string_view key) {
    return metadata_->strings(use(key));
  }

  const std::vector<int64_t>* integers(std::string_view key) {
    return metadata_->integers(use(key));
  }

  // These two require the key.
  double required_number(std::string_view key, Bounds bounds);
  int size(std::string_view key, Bounds bounds);

  // Reads one value for all layers, or a list with one for each. Without `otherwise` it is
  // required.
  std::vector<int> per_layer(std::string_view key, Bounds bounds, int layers,
                             std::optional<int> otherwise = std::nullopt);

  // These refuse any value but the one at which the setting has no effect.
  void allow_only(std::string_view key, double neutral);
  void allow_only_true(std::string_view key);

  void ignore(std::string_view key) { use(key); }
  [[nodiscard]] bool has(std::string_view key) const {
    return metadata_->has(prefix_ + std::string(key));
  }
  [[nodiscard]] bool is_list(std::string_view key) const;
  [[nodiscard]] bool was_read(std::string_view key) const {
    return used_.contains(prefix_ + std::string(key));
  }

  [[noreturn]] void refuse(std::string_view key) const;
  void refuse_the_rest() const;

 private:
  const std::string& use(std::string_view key);

  const GgufMetadata* metadata_;
  std::string prefix_;
  std::set<std::string> used_;
};

}  // namespace tandem
