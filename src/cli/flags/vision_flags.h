#pragma once

#include "api/image_settings.h"
#include "cli/command.h"
#include "vision/sight.h"

namespace tandem::cli {

// The flags that say how a language model reads images.
class VisionFlags {
 public:
  void declare(Flags& flags);
  void declare_limits(Flags& flags);  // These are for a server.

  // Each of these throws a UsageError for a bad value.
  [[nodiscard]] vision::SightOptions sight() const;
  [[nodiscard]] api::ImageSettings settings() const;

  // Returns the first flag that was given and needs a language model, or "".
  [[nodiscard]] std::string_view one_given() const;
  [[nodiscard]] bool names_projector() const { return projector_.has_value(); }

 private:
  std::optional<std::string> projector_;
  bool text_only_ = false;
  std::optional<int64_t> most_tokens_;
  std::optional<std::string> limits_;
  std::vector<std::string> hosts_;
};

}  // namespace tandem::cli
