#include "vision/image_prompt.h"

#include <algorithm>

#include "base/error.h"

namespace tandem::vision {
namespace {

// Each tile has one filler here, which is repeated once the text is tokens. The rest must be
// tokenized with the prompt, since its line breaks may join their neighbours.
std::string text_of(const ImageLayout& layout, const ImageRules& rules) {
  if (rules.fit != ImageRules::Fit::tiles) return rules.before + rules.filler + rules.after;
  std::string text;
  const int across = layout.tiles_across();
  for (int tile = 0; tile + 1 < layout.tiles(); ++tile) {
    text += fmt::format("{}<row_{}_col_{}>{}{}", rules.before, tile / across + 1, tile % across + 1,
                        rules.filler, (tile + 1) % across == 0 ? "\n" : "");
  }
  return fmt::format("{}{}{}<global-img>{}{}", text, text.empty() ? "" : "\n", rules.before,
                     rules.filler, rules.after);
}

[[noreturn]] void fail_to_show(size_t images) {
  fail<RequestError>(
      "The chat template does not show each of the {} images once. Put them in a user's message, "
      "or use the model's own template.",
      images);
}

}  // namespace

std::optional<TokenId> find_filler(const ImageRules& rules, const Tokenizer& tokenizer) {
  const std::vector<TokenId> ids = tokenizer.encode(rules.filler, {.add_special = false});
  return ids.size() == 1 ? std::optional(ids.front()) : std::nullopt;
}

std::vector<TokenId> encode_with_images(const MarkedText& chat, std::span<PromptImage> images,
                                        const ImageRules& rules, const ChatTemplate& chat_template,
                                        const Tokenizer& tokenizer, bool add_special) {
  const std::vector<size_t> marks = chat.find_trusted(rules.mark);
  if (marks.size() != images.size()) fail_to_show(images.size());
  MarkedText text;
  std::vector<std::pair<PromptImage*, int>> tiles;  // Each has its image and its count of tokens.
  size_t copied = 0;
  for (size_t index = 0; index < images.size(); ++index) {
    PromptImage& image = images[index];
    const ImageLayout layout = ImageLayout::of(image.file->size, image.low_detail, rules);
    text.append(chat, copied, marks[index]);
    text.append(text_of(layout, rules), Origin::trusted);
    copied = marks[index] + rules.mark.size();
    tiles.insert(tiles.end(), layout.tiles(), {&image, layout.tile_tokens()});
    image.starts.clear();
  }
  text.append(chat, copied, chat.size());

  std::vector<TokenId> short_form = chat_template.encode_rendered(text);
  if (add_special) tokenizer.add_missing_special(short_form);
  const std::optional<TokenId> filler = find_filler(rules, tokenizer);
  if (std::ranges::count(short_form, filler) != std::ssize(tiles)) fail_to_show(images.size());
  std::vector<TokenId> tokens;
  auto tile = tiles.begin();
  for (const TokenId token : short_form) {
    if (token == filler) tile->first->starts.push_back(static_cast<int>(tokens.size()));
    tokens.insert(tokens.end(), token == filler ? tile++->second : 1, token);
  }
  return tokens;
}

}  // namespace tandem::vision
