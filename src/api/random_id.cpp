#include "api/random_id.h"

#include <fmt/format.h>

#include <random>

namespace tandem::api {

std::string random_id(size_t digits) {
  std::random_device random;
  std::string id;
  while (id.size() < digits) id += fmt::format("{:08x}", random());
  return id.substr(0, digits);
}

}  // namespace tandem::api
