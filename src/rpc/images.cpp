#include "rpc/images.h"

#include "base/error.h"

namespace tandem::rpc {

void write_image_rules(const ImageRules& rules, wire::ImageRules& out) {
  out.set_fit(static_cast<int>(rules.fit));
  out.set_filter(static_cast<int>(rules.filter));
  out.set_token_side(rules.token_side);
  out.set_tile_side(rules.tile_side);
  out.set_splits(rules.splits);
  out.set_least_pixels(rules.least_pixels);
  out.set_most_pixels(rules.most_pixels);
  out.set_mark(rules.mark);
  out.set_before(rules.before);
  out.set_filler(rules.filler);
  out.set_after(rules.after);
}

ImageRules read_image_rules(const wire::ImageRules& rules) {
  const auto within = [](int64_t value, int64_t least, int64_t most) {
    return value >= least && value <= most;
  };
  const bool has_tiles = rules.fit() <= static_cast<int>(ImageRules::Fit::tiles);
  if (!within(rules.fit(), 0, static_cast<int>(ImageRules::Fit::budget)) ||
      !within(rules.token_side(), 1, 4096) ||
      !within(rules.tile_side(), has_tiles ? rules.token_side() : 0, 4096) ||
      !within(rules.most_pixels(), rules.fit() == 0 ? 0 : 1, int64_t{1} << 32) ||
      rules.mark().empty()) {
    fail("GetModelInfo has rules for images that this gateway cannot follow");
  }
  return {static_cast<ImageRules::Fit>(rules.fit()),
          static_cast<Filter>(rules.filter()),
          rules.token_side(),
          rules.tile_side(),
          rules.splits(),
          rules.least_pixels(),
          rules.most_pixels(),
          rules.mark(),
          rules.before(),
          rules.filler(),
          rules.after()};
}

void write_images(std::span<const vision::PromptImage> images, wire::GenerateRequest& request) {
  for (const vision::PromptImage& image : images) {
    wire::PromptImage& out = *request.add_images();
    out.set_file(image.file->bytes);
    out.set_low_detail(image.low_detail);
    out.mutable_starts()->Add(image.starts.begin(), image.starts.end());
  }
}

std::vector<vision::PromptImage> read_images(const wire::GenerateRequest& request) {
  std::vector<vision::PromptImage> images;
  for (const wire::PromptImage& image : request.images()) {
    images.push_back({vision::ImageFile::of(image.file(), "An image"),
                      image.low_detail(),
                      {image.starts().begin(), image.starts().end()}});
  }
  return images;
}

}  // namespace tandem::rpc
