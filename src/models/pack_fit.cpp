#include "models/pack_fit.h"

#include <algorithm>

#include "base/error.h"

namespace tandem {

void require_pack_fits(const Pack& pack, const std::string& name, const ModelConfig* config) {
  if (pack.on_cpu()) return;
  const auto has = [&](bool LayerShape::* kind) {
    return std::ranges::any_of(config->shapes, kind);
  };
  const char* obstacle = config == nullptr             ? "is an image model"
                         : config->encoder             ? "is an encoder"
                         : has(&LayerShape::sparse)    ? "has experts"
                         : has(&LayerShape::recurrent) ? "has recurrent layers"
                                                       : nullptr;
  if (obstacle == nullptr) return;
  fail(
      "the {} pack runs only dense language models, and {} {}. Run it in a process without --pack.",
      pack.name(), name, obstacle);
}

}  // namespace tandem
