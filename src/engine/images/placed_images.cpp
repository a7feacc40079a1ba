#include "engine/images/placed_images.h"

#include <algorithm>
#include <climits>

#include "base/error.h"

namespace tandem {

int PlacedImages::Placed::tokens_before(int position) const {
  int count = 0;
  for (const int start : source.starts)
    count += std::clamp(position - start, 0, layout.tile_tokens());
  return count;
}

PlacedImages::PlacedImages(std::vector<vision::PromptImage> images, int length,
                           const TowerCheckpoint& tower, const Digest& tower_fingerprint)
    : input_(tower.input()), token_width_(tower.token_width()) {
  int free_from = 0;
  int shift = 0;
  for (vision::PromptImage& image : images) {
    const ImageLayout layout = ImageLayout::of(image.file->size, image.low_detail, tower.rules());
    bool fits = std::ssize(image.starts) == layout.tiles();
    for (const int start : image.starts) {
      fits = fits && start >= free_from && start <= length - layout.tile_tokens();
      if (fits) free_from = start + layout.tile_tokens();
    }
    if (!fits) {
      fail<RequestError>(
          "An image's tokens do not lie as this model lays them out. Give every worker the same "
          "--image-max-tokens.");
    }
    if (input_.on_grid) shift += layout.tokens() - std::max(layout.rows, layout.columns);
    const Digest content = sha256({bytes_of(tower_fingerprint), bytes_of(image.file->digest),
                                   bytes_of(std::array{layout.scaled, layout.whole, layout.tile})});
    images_.push_back({std::move(image), layout, content, shift});
  }
}

const PlacedImages::Placed* PlacedImages::next(int position) const {
  const auto found = std::ranges::upper_bound(images_, position, {}, &Placed::end);
  return found == images_.end() ? nullptr : &*found;
}

const vision::Encoding* PlacedImages::encoding_for(int position) const {
  const Placed* image = next(position);
  const bool serves = encoding_ && image != nullptr && image->begin() == encoded_begin_ &&
                      encoding_->first_token <= image->tokens_before(position);
  return serves ? encoding_.get() : nullptr;
}

void PlacedImages::hold(const Placed& image, std::shared_ptr<const vision::Encoding> encoding) {
  encoded_begin_ = image.begin();
  encoding_ = std::move(encoding);
}

int PlacedImages::ready_until(int position) const {
  const Placed* image = next(position);
  const vision::Encoding* encoding = encoding_for(position);
  if (encoding != nullptr && encoding->done && encoding->error.empty()) image = next(image->end());
  return image == nullptr ? INT_MAX : std::max(position, image->begin());
}

IndexRange PlacedImages::whole_around(int end) const {
  const Placed* image = input_.sees_ahead ? next(end) : nullptr;
  return image != nullptr && image->begin() < end ? IndexRange{image->begin(), image->end()}
                                                  : IndexRange{};
}

RowPlace PlacedImages::place_at(int position) const {
  const Placed* image = next(position);
  const size_t passed = image == nullptr ? images_.size() : image - images_.data();
  const int shift = passed == 0 ? 0 : images_[passed - 1].shift_after;
  RowPlace place = RowPlace::of_text(position, position - shift);
  if (image == nullptr) return place;
  const int token = image->tokens_before(position);
  if (image->tokens_before(position + 1) == token) return place;
  place.given = std::span(encoding_->values)
                    .subspan((token - encoding_->first_token) * token_width_, token_width_);
  if (input_.sees_ahead) place.segment = {image->begin(), image->end()};
  if (input_.on_grid) {
    const int corner = image->begin() - shift;
    const int columns = image->layout.columns;
    place.coordinates = {corner, corner + token / columns, corner + token % columns};
  }
  return place;
}

void PlacedImages::place_rows(Batch& batch, int first_position, int count) const {
  for (int i = 0; i < count && !images_.empty(); ++i)
    batch.place(batch.rows() - count + i, place_at(first_position + i));
}

}  // namespace tandem
