#pragma once

#include <memory>
#include <string>

#include "models/vision/tower_checkpoint.h"
#include "text/tokenizer.h"

namespace tandem::vision {

struct SightOptions {
  bool wanted = true;
  TowerOptions tower;
};

// A language model's means to read images, if it has any.
struct Sight {
  std::shared_ptr<const TowerCheckpoint> tower;
  std::string lack;  // Without a tower, this may tell a client why. It names no file.
};

// Finds the tower among the files of the model at `path`, or in the mmproj file that goes with it.
// A fault in a tower that was not asked for is only logged, so that the model still reads text.
// A null `tokenizer` is taken to have the tokens that images need.
Sight find_sight(const Checkpoint& checkpoint, const std::filesystem::path& path,
                 const Tokenizer* tokenizer, SightOptions options, const Pack& pack);

}  // namespace tandem::vision
