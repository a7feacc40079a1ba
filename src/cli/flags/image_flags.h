#pragma once

#include "cli/command.h"
#include "diffusion/image_model.h"

namespace tandem::cli {

// The flags of every command that loads an image model.
class ImageFlags {
 public:
  // `use` ends each line of help, and `use_of_steps` that of --steps if it differs.
  void declare(Flags& flags, const std::string& use = "", const std::string& use_of_steps = {});

  // Throws a UsageError for a value that no model could take. The autoencoder's name is not
  // resolved.
  [[nodiscard]] diffusion::ImageOptions options() const;

  // Returns the first of these flags that was given, or "" if none was.
  [[nodiscard]] std::string_view one_given() const;

 private:
  std::optional<std::string> size_;
  std::optional<int64_t> steps_;
  std::optional<double> guidance_;
  std::optional<std::string> scheduler_;
  std::optional<std::string> autoencoder_;
  std::optional<int64_t> most_pixels_;
};

}  // namespace tandem::cli
