#pragma once

#include "cli/command.h"
#include "worker/worker_options.h"

namespace tandem::cli {

// The flags of `tandem serve` for LoRA adapters that requests name.
class AdapterFlags {
 public:
  void declare(Flags& flags);

  // Returns the first of them that was given, or "" if none was.
  [[nodiscard]] std::string_view one_given() const;
  // No adapter may have one of `model_names`.
  [[nodiscard]] std::vector<worker::NamedAdapter> adapters(
      std::span<const std::string> model_names) const;

 private:
  bool enabled_ = false;
  std::vector<std::string> modules_;
};

}  // namespace tandem::cli
