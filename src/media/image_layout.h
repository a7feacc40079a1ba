#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "media/image.h"

namespace tandem {

// Says how a language model's images are resized, and what stands for one in a prompt.
struct ImageRules {
  enum class Fit : uint8_t {
    square,  // Every image is stretched to one tile.
    tiles,   // Its longer side is scaled to the most, and it is cut up. An overview comes last.
    area,    // It keeps about its size, within the least and the most pixels.
    budget,  // It is scaled up or down to the most pixels.
  };

  Fit fit = Fit::square;
  Filter filter = Filter::bicubic;
  int token_side = 1;  // A token stands for a square of this many pixels a side.
  int tile_side = 0;
  bool splits = true;  // If not, `tiles` gives only the overview.
  int64_t least_pixels = 0;
  int64_t most_pixels = 0;

  std::string mark;  // A chat template writes this for an image.
  // The mark becomes the first of these, then the second for each token, and then the third.
  std::string before;
  std::string filler;
  std::string after;

  // Sets the most pixels so that an image takes no more tokens than this, or else one tile.
  void set_most_tokens(int tokens);
};

// What becomes of an image of one size. A tile is a piece that the vision tower reads by itself.
struct ImageLayout {
  // An image that no layout suits is a RequestError about `name`.
  static ImageLayout of(ImageSize size, bool low_detail, const ImageRules& rules,
                        std::string_view name = "An image");

  ImageSize scaled;  // It is resized to this, and then to `whole`.
  ImageSize whole;
  ImageSize tile;
  int rows = 0;  // These two count a tile's tokens.
  int columns = 0;

  [[nodiscard]] int tiles_across() const { return whole.width / tile.width; }
  // This counts the overview.
  [[nodiscard]] int tiles() const {
    return whole == tile ? 1 : static_cast<int>(whole.pixels() / tile.pixels()) + 1;
  }
  [[nodiscard]] int tile_tokens() const { return rows * columns; }
  [[nodiscard]] int tokens() const { return tiles() * tile_tokens(); }

  // Composites the image over white, and returns its tiles.
  [[nodiscard]] std::vector<Image> cut(Image image, Filter filter) const;
};

}  // namespace tandem
