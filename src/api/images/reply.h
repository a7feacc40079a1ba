#pragma once

#include "api/images/request.h"
#include "json/writer.h"

namespace tandem::api::images {

inline constexpr int kSettingsVersion = 1;

// Returns the settings that a PNG carries: all that is needed to generate it again, except an
// upload. docs/guides/images.md lists them.
std::string describe_settings(const diffusion::ImageJob& job, uint32_t seed,
                              std::string_view model);

// Each function returns the bytes to send now. A stream gets whole server-sent events, and any
// other reply gets nothing until finish(). One thread at a time calls it.
class ImageReply {
 public:
  explicit ImageReply(const ImageCall& call);

  [[nodiscard]] std::string step(int done, int steps) const;
  [[nodiscard]] std::string preview(int index, const Image& image) const;
  std::string image(uint32_t seed, const Image& image);
  std::string finish();

 private:
  [[nodiscard]] std::string encoded(const Image& image, std::string_view settings) const;
  [[nodiscard]] std::string event(std::string_view kind, JsonWriter members) const;
  void write_format(JsonWriter& json) const;

  diffusion::ImageJob job_;
  Delivery delivery_;
  int64_t created_;
  JsonWriter body_;
};

}  // namespace tandem::api::images
