#pragma once

#include "api/endpoints.h"
#include "api/images/request.h"

namespace tandem::api::images {

inline constexpr ModelType kImageModel{"image", "an image model", "/v1/images/generations"};

// Each of these is an Endpoint::Start.
void start_generation(serving::ResponseSink& sink, serving::WorkQueues& queues,
                      serving::BodyPtr body, const ModelLease& model);
void start_edit(serving::ResponseSink& sink, serving::WorkQueues& queues, serving::BodyPtr body,
                const ModelLease& model);

}  // namespace tandem::api::images
