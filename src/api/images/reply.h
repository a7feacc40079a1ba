#pragma once

#include "api/images/request.h"
#include "json/writer.h"

namespace tandem::api::images {

inline constexpr int kSettingsVersion = 1;

// What a PNG carries: all that it takes to draw it again, but for an upload. docs/guides/images.md
// has it.
std::string describe_settings(const diffusion::ImageJob& job, uint32_t seed,
                              std::string_view model);

// Each function returns what is to be sent now: whole server-sent events, or for a reply that does
// not stream, nothing until finish(). One thread at a time calls it.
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
