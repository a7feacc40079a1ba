#pragma once

#include "bench/harness.h"
#include "diffusion/pipeline.h"

namespace tandem::bench {

// Each of the harness's steps is a whole image, and a "token" is one latent taken through one
// denoising step.
Json bench_image(diffusion::Pipeline& pipeline, const std::string& model_name,
                 const diffusion::ImageJob& job, const Device& device, StepCounts counts);

std::string describe_image_result(const Json& result);

}  // namespace tandem::bench
