#pragma once

#include "diffusion/image_model.h"

namespace tandem::testing {

// Opens one of tests/data/pipelines.
inline std::shared_ptr<const diffusion::ImageModel> image_miniature(const std::string& name) {
  return diffusion::ImageModel::open(TANDEM_SOURCE_DIR "/tests/data/pipelines/" + name, {});
}

inline diffusion::ImageRequest image_request(int steps) {
  diffusion::ImageRequest request;
  request.prompt = "the cat";
  request.seed = 7;
  request.settings.steps = steps;
  request.settings.scheduler = "euler_a";
  return request;
}

}  // namespace tandem::testing
