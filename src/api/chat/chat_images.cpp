#include "api/chat/chat_images.h"

#include <bit>
#include <utility>

#include "api/chat/image_source.h"
#include "api/field.h"
#include "api/limits.h"

namespace tandem::api {
namespace {

constexpr char kImageByte = '\xFF';  // No UTF-8 has it. Two of them enclose an image's index.

// When Claude Code reads these first words, it removes the image and carries on.
[[noreturn]] void refuse_image(const ContentPart& part, std::string_view why,
                               const char* code = "invalid_value") {
  throw FieldError(fmt::format("Could not process image. {}", why), part.field, code);
}

// Returns false if the image is to be omitted.
bool succeeds(const ContentPart& part, const auto& work) {
  try {
    work(fmt::format("'{}'", part.field));
    return true;
  } catch (const RequestError& error) {
    if (part.is_new) refuse_image(part, error.what());
    report_ignored(fmt::format("an image, since {}", error.what()));
    return false;
  }
}

std::vector<const ContentPart*> image_parts(const Messages& messages) {
  std::vector<const ContentPart*> parts;
  for (const Message& message : messages) {
    if (message.role == "assistant") continue;  // No model was trained to answer with one.
    for (const ContentPart& part : message.content.parts) {
      if (part.kind == ContentPart::Kind::image) parts.push_back(&part);
    }
  }
  return parts;
}

void omit_all(std::span<const ContentPart* const> parts, const std::string& lack) {
  for (const ContentPart* part : parts) {
    if (part->is_new) {
      refuse_image(*part,
                   fmt::format("This model reads only text. Take out '{}'.{}{}", part->field,
                               lack.empty() ? "" : " ", lack),
                   "unsupported_parameter");
    }
    report_ignored("an earlier image, which the model cannot read");
  }
}

}  // namespace

ChatImages::ChatImages(const Messages& messages, const ImageSettings& settings,
                       std::string_view salt) {
  const std::vector<const ContentPart*> parts = image_parts(messages);
  if (!settings.rules) {
    omit_all(parts, settings.lack);
    return;
  }
  mark_ = settings.rules->mark;
  images_.resize(parts.size());
  const auto deadline = std::chrono::steady_clock::now() + limits::kFetchTime;
  int64_t pixels = 0;
  size_t bytes = 0;
  for (size_t index = parts.size(); index-- > 0;) {
    if (std::cmp_greater(parts.size() - index, settings.most_images)) {
      omit_oldest(parts, index + 1,
                  fmt::format("The request has {} images, and the limit is {}. Take some out, or "
                              "raise --limit-mm-per-prompt.",
                              parts.size(), settings.most_images));
      break;
    }
    const ContentPart* part = parts[index];
    vision::PromptImage& image = images_[index];
    image.low_detail = part->low_detail;
    const bool is_read = succeeds(*part, [&](const std::string& name) {
      image.file =
          vision::ImageFile::of(read_image_url(part->text, settings.hosts, deadline, name), name);
      ImageLayout::of(image.file->size, image.low_detail, *settings.rules, name);
    });
    if (!is_read) continue;
    indices_[part] = index;
    pixels += image.file->size.pixels();
    bytes += image.file->bytes.size();
    if (pixels <= limits::kImagePixels && bytes <= limits::kImageBytes) continue;
    omit_oldest(parts, index + 1,
                fmt::format("The request's images have over {} pixels or {} MiB together. Take "
                            "some out, or make them smaller.",
                            limits::kImagePixels, limits::kImageBytes >> 20));
    break;
  }
  for (size_t index = 0; index < parts.size(); ++index) {
    const auto check = [&](const std::string& name) {
      settings.checker->check(*images_[index].file, salt, name);
    };
    if (indices_.contains(parts[index]) && !succeeds(*parts[index], check))
      indices_.erase(parts[index]);
  }
}

// A client resends the whole conversation, so a refusal for old images would end it for good.
void ChatImages::omit_oldest(std::span<const ContentPart* const> parts, size_t count,
                             const std::string& excess) {
  const auto old =
      static_cast<size_t>(std::ranges::find_if(parts, &ContentPart::is_new) - parts.begin());
  if (count > old) refuse_image(*parts[old], excess);
  // Each change loses the cached prefix, so several go at once.
  const size_t step = std::max<size_t>(std::bit_floor(parts.size() - count) / 4, 1);
  count = std::min((count + step - 1) / step * step, old);
  for (const ContentPart* part : parts.first(count)) indices_.erase(part);
  report_ignored(fmt::format("the {} oldest images, which are over a request's limits", count));
}

std::string ChatImages::text_of(const Content& content) const {
  std::string text;
  bool follows_text = false;
  for (const ContentPart& part : content.parts) {
    const auto image = indices_.find(&part);
    const bool is_text = image == indices_.end();
    // Models were trained with nothing between an image and its text.
    if (std::exchange(follows_text, is_text) && is_text) text += '\n';
    text += is_text ? part.as_text() : kImageByte + std::to_string(image->second) + kImageByte;
  }
  return text;
}

MarkedText ChatImages::show(std::string_view text) {
  MarkedText shown;
  for (size_t at = 0; (at = text.find(kImageByte)) != std::string_view::npos;) {
    const size_t end = text.find(kImageByte, at + 1);
    shown.append(text.substr(0, at), Origin::request);
    shown.append(mark_, Origin::trusted);
    shown_.push_back(images_.at(std::stoul(std::string(text.substr(at + 1, end - at - 1)))));
    text.remove_prefix(end + 1);
  }
  shown.append(text, Origin::request);
  return shown;
}

}  // namespace tandem::api
