#pragma once

#include <span>
#include <vector>

#include "runtime/split/sharding.h"
#include "vision/image_encoder.h"

namespace tandem {

// The images of one sequence: where their tokens lie, and the values of the one that is next.
class PlacedImages {
 public:
  struct Placed {
    vision::PromptImage source;
    ImageLayout layout;
    Digest content;       // It identifies the values of the image's tokens.
    int shift_after = 0;  // Later positions are this far beyond their rotary ones.

    [[nodiscard]] int begin() const { return source.starts.front(); }
    [[nodiscard]] int end() const { return source.starts.back() + layout.tile_tokens(); }
    // Counts the image's tokens that lie before a position.
    [[nodiscard]] int tokens_before(int position) const;
  };

  PlacedImages() = default;
  // Throws a RequestError unless the images lie in order within a prompt of this length.
  PlacedImages(std::vector<vision::PromptImage> images, int length, const TowerCheckpoint& tower,
               const Digest& tower_fingerprint);

  [[nodiscard]] std::span<const Placed> all() const { return images_; }
  // Returns the first image that has tokens from `position` on, or null.
  [[nodiscard]] const Placed* next(int position) const;

  // Returns the encoding that it holds, if that is the one it needs to go on from `position`.
  [[nodiscard]] const vision::Encoding* encoding_for(int position) const;
  void hold(const Placed& image, std::shared_ptr<const vision::Encoding> encoding);
  void let_go() { encoding_.reset(); }

  // Returns the first position from this one on whose values it lacks, or INT_MAX.
  [[nodiscard]] int ready_until(int position) const;
  // Returns the positions of the image within which a step must not end at `end`, or an empty
  // range.
  [[nodiscard]] IndexRange whole_around(int end) const;

  // Describes the batch's last `count` rows, of which the first has this position.
  void place_rows(Batch& batch, int first_position, int count) const;

 private:
  [[nodiscard]] RowPlace place_at(int position) const;

  std::vector<Placed> images_;
  ImageInput input_;
  int64_t token_width_ = 0;
  std::shared_ptr<const vision::Encoding> encoding_;
  int encoded_begin_ = 0;  // The encoding is of the image that begins here.
};

}  // namespace tandem
