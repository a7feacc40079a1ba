#include "api/images/reply.h"

#include <ctime>
#include "api/base64.h"

namespace tandem::api::images {
namespace {

// An image has no output tokens.
void write_usage(int prompt_tokens, JsonWriter& json) {
  json.key("usage").begin_object().key("input_tokens").integer(prompt_tokens);
  json.key("input_tokens_details").begin_object().key("text_tokens").integer(prompt_tokens);
  json.key("image_tokens").integer(0).end_object();
  json.key("output_tokens").integer(0).key("total_tokens").integer(prompt_tokens).end_object();
}

}  // namespace

std::string describe_settings(const diffusion::ImageJob& job, uint32_t seed,
                              std::string_view model) {
  JsonWriter json;
  json.begin_object().key("version").integer(kSettingsVersion).key("model").string(model);
  json.key("prompt").string(job.prompt).key("negative_prompt").string(job.negative_prompt);
  json.key("size")
      .string(diffusion::size_text(job.size))
      .key("num_inference_steps")
      .integer(job.steps);
  json.key("guidance_scale").number(job.guidance).key("scheduler").string(job.scheduler.name);
  json.key("seed").integer(seed);
  if (job.image) json.key("strength").number(job.strength);
  if (job.truncated) json.key("truncate_prompt").boolean(true);
  return json.end_object().take();
}

ImageReply::ImageReply(const ImageCall& call)
    : job_(call.series.job), delivery_(call.delivery), created_(std::time(nullptr)) {
  if (job_.image) job_.image.emplace();  // The reply needs to know only that there was an upload.
  body_.begin_object().key("created").integer(created_).key("data").begin_list();
}

// Progress goes in a comment, which other clients ignore.
std::string ImageReply::step(int done, int steps) const {
  return delivery_.stream ? fmt::format(": step {}/{}\n\n", done, steps) : "";
}

std::string ImageReply::preview(int index, const Image& image) const {
  JsonWriter json;
  json.begin_object().key("partial_image_index").integer(index);
  json.key("b64_json").string(encoded(image, ""));
  return event("partial_image", std::move(json));
}

std::string ImageReply::image(uint32_t seed, const Image& image) {
  const std::string file = encoded(image, describe_settings(job_, seed, delivery_.model));
  if (delivery_.stream) {
    JsonWriter json;
    write_usage(job_.prompt_tokens,
                json.begin_object().key("seed").integer(seed).key("b64_json").string(file));
    return event("completed", std::move(json));
  }
  body_.begin_object().key("seed").integer(seed);
  if (delivery_.as_urls) {
    body_.key("url").string(
        fmt::format("data:image/{};base64,{}", format_name(delivery_.encoding.format), file));
  } else {
    body_.key("b64_json").string(file);
  }
  body_.end_object();
  return "";
}

std::string ImageReply::finish() {
  if (delivery_.stream) return "";
  write_format(body_.end_list());
  write_usage(job_.prompt_tokens, body_);
  return body_.end_object().take();
}

std::string ImageReply::encoded(const Image& image, std::string_view settings) const {
  return base64(encode_image(image, delivery_.encoding, settings));
}

std::string ImageReply::event(std::string_view kind, JsonWriter members) const {
  const std::string type = fmt::format("image_{}.{}", job_.image ? "edit" : "generation", kind);
  write_format(members.key("type").string(type).key("created_at").integer(created_));
  return fmt::format("event: {}\ndata: {}\n\n", type,
                     members.key("quality").string("auto").end_object().take());
}

void ImageReply::write_format(JsonWriter& json) const {
  json.key("size").string(diffusion::size_text(job_.size)).key("background").string("opaque");
  json.key("output_format").string(format_name(delivery_.encoding.format));
}

}  // namespace tandem::api::images
