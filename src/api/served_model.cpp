#include "api/served_model.h"

#include <algorithm>

#include "serving/errors.h"

namespace tandem::api {

std::string requested_name(std::string_view name, const ServedModel& model) {
  if (name.empty()) return model.names.front();
  if (std::ranges::find(model.names, name) != model.names.end()) return std::string(name);
  fail<serving::UnknownModel>("The model '{}' does not exist here. Use '{}', or see /v1/models.",
                              printable(name), model.names.front());
}

}  // namespace tandem::api
