#include "vision/sight.h"

#include "base/error.h"
#include "base/log.h"
#include "hub/projector.h"
#include "vision/image_prompt.h"

namespace tandem::vision {

Sight find_sight(const Checkpoint& checkpoint, const std::filesystem::path& path,
                 const Tokenizer* tokenizer, SightOptions options, const Pack& pack) {
  if (!options.wanted) return {nullptr, "--no-mmproj or --limit-mm-per-prompt turned images off."};
  std::optional<std::filesystem::path>& projector = options.tower.projector;
  const bool is_asked = projector.has_value();
  if (!pack.on_cpu()) {
    if (is_asked) fail("the {} pack reads no images. Leave out --mmproj, or --pack.", pack.name());
    return {nullptr, "Only the CPU packs read images."};
  }
  const std::optional<JsonValue>& json = checkpoint.definition().json();
  if (!is_asked && !json && takes_projector(checkpoint.info().architecture))
    projector = hub::find_projector(path);
  if (!projector && !(json && has_known_tower(*json))) {
    if (json || !usually_has_projector(checkpoint.info().architecture)) return {};
    return {nullptr, "If this model has an mmproj file, tandem needs it as --mmproj FILE."};
  }
  try {
    auto tower = std::make_shared<const TowerCheckpoint>(checkpoint, path, options.tower);
    if (tokenizer != nullptr && !find_filler(tower->rules(), *tokenizer)) {
      fail("the tokenizer has no token {}, which images need. Use the model's own.",
           tower->rules().filler);
    }
    return {std::move(tower), ""};
  } catch (const Error& error) {
    if (is_asked) throw;
    log::info("this model will read only text: {}", error.what());
    return {nullptr, "Its vision tower cannot be used, and the log of its start says why."};
  }
}

}  // namespace tandem::vision
