#include "engine/images/image_feed.h"

namespace tandem {

void feed_images(std::span<const std::unique_ptr<Sequence>> sequences,
                 vision::ImageEncoder& encoder) {
  // A tower may be faster than its model, and one image's values can take 100 MB.
  constexpr int kMostHeld = 4;
  int held = 0;
  for (const auto& sequence : sequences) {
    SequenceState& state = sequence->state;
    PlacedImages& images = state.images;
    const int position = state.computed();
    const bool is_active = sequence->running() && !sequence->paused && !sequence->ended();
    if (!is_active || images.encoding_for(position) == nullptr) images.let_go();
    const PlacedImages::Placed* image = images.next(position);
    if (!is_active || image == nullptr) continue;
    if (const vision::Encoding* encoding = images.encoding_for(position)) {
      ++held;
      if (encoding->done && !encoding->error.empty())
        sequence->fail_with(encoding->error, encoding->image_at_fault);
    } else if (sequence->caught_up() && held++ < kMostHeld) {
      // With the root in the key, no tenant can tell from its speed what another has sent.
      const Digest key = sha256({bytes_of(state.key(0)), bytes_of(image->content)});
      images.hold(*image, encoder.request(key, image->source, image->layout,
                                          image->tokens_before(position)));
    }
  }
}

}  // namespace tandem
