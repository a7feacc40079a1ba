#pragma once

#include <map>

#include "api/chat/message.h"
#include "api/served_model.h"

namespace tandem::api {

// A chat's images, as one model reads them. Messages are reshaped as plain text, so an image goes
// through that as a few bytes which no request can spell.
class ChatImages {
 public:
  // Reads and checks the images of `messages`, which outlive this. One that cannot be read is a
  // FieldError if it is new, and is otherwise omitted. Only the same `salt` skips a check.
  ChatImages(const Messages& messages, const ImageSettings& settings, std::string_view salt);

  [[nodiscard]] std::string text_of(const Content& content) const;
  // Turns text that came from text_of() into a template's, and counts its images as shown.
  MarkedText show(std::string_view text);

  [[nodiscard]] ImageMarks marks() const { return {mark_, shown_.size()}; }
  [[nodiscard]] std::vector<vision::PromptImage> take_shown() { return std::move(shown_); }

 private:
  void omit_oldest(std::span<const ContentPart* const> parts, size_t count,
                   const std::string& excess);

  std::string_view mark_;
  std::vector<vision::PromptImage> images_;
  std::map<const ContentPart*, size_t> indices_;
  std::vector<vision::PromptImage> shown_;
};

}  // namespace tandem::api
