#pragma once

#include "engine/scheduler/sequence.h"

namespace tandem {

// Has the encoder make the next image of each sequence that waits for one, and lets go of those
// that are computed. A sequence whose image fails ends. `sequences` has the oldest first.
void feed_images(std::span<const std::unique_ptr<Sequence>> sequences,
                 vision::ImageEncoder& encoder);

}  // namespace tandem
