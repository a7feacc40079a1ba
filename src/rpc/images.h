#pragma once

#include <span>
#include <vector>

#include "media/image_layout.h"
#include "rpc/scheduler.h"
#include "vision/prompt_image.h"

namespace tandem::rpc {

void write_image_rules(const ImageRules& rules, wire::ImageRules& out);
// Rules that no model could have are an Error.
ImageRules read_image_rules(const wire::ImageRules& rules);

void write_images(std::span<const vision::PromptImage> images, wire::GenerateRequest& request);
// A file that is no image is a RequestError.
std::vector<vision::PromptImage> read_images(const wire::GenerateRequest& request);

}  // namespace tandem::rpc
