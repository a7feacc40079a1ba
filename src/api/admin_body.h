#pragma once

#include "api/field.h"
#include "serving/routes.h"

namespace tandem::api {

// Reads a body that is small enough for the loop's thread.
inline Fields parse_admin_body(const serving::BodyPtr& body) {
  constexpr size_t kMostBytes = 64 << 10;
  if (body->text().size() > kMostBytes) {
    throw http::StatusError(413, "body_too_large", "This route takes a body of at most 64 KiB.");
  }
  auto reader = Fields::body_reader();
  return Fields::parse(body->text(), reader);
}

}  // namespace tandem::api
