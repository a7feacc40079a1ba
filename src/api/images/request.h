#pragma once

#include "api/backend.h"
#include "api/served_model.h"
#include "diffusion/image_worker.h"
#include "media/image_file.h"

// These functions read OpenAI's Images API, with vllm-omni's extensions. Any thread may call them,
// and a large upload may take a second. A fault in a request is a RequestError.
namespace tandem::api::images {

inline constexpr std::string_view kEditsPath = "/v1/images/edits";

struct ImageBackend final : Backend {
  diffusion::ImageWorker* worker = nullptr;
};

// The delivery says how the client wants its images.
struct Delivery {
  std::string model;
  ImageEncoding encoding;
  bool stream = false;
  bool as_urls = false;
};

struct ImageCall {
  diffusion::ImageSeries series;
  Delivery delivery;
};

ImageCall read_generation(std::string_view body, const ImageBackend& backend);
ImageCall read_edit(std::string_view content_type, std::string_view body,
                    const ImageBackend& backend);

}  // namespace tandem::api::images
