#include "api/images/request.h"

#include <utility>

#include "api/form_value.h"
#include "api/openai/settings.h"
#include "media/image_decoding.h"

namespace tandem::api::images {
namespace {

constexpr int kMostImages = 10;
constexpr int kMostPreviews = 3;

constexpr std::string_view kScalars[]{"guidance_scale",
                                      "n",
                                      "num_inference_steps",
                                      "output_compression",
                                      "partial_images",
                                      "seed",
                                      "steps",
                                      "stream",
                                      "strength",
                                      "truncate_prompt"};

diffusion::ImageSettings read_settings(Fields& body) {
  diffusion::ImageSettings settings;
  if (const auto size = body["size"].string(); size && size != "auto")
    settings.size = diffusion::parse_size(*size);
  for (const std::string_view key : {"steps", "num_inference_steps"}) {
    if (const auto steps = body[key].integer(1, diffusion::kMostSteps)) settings.steps = steps;
  }
  settings.guidance = body["guidance_scale"].number();
  settings.scheduler = body["scheduler"].string();
  return settings;
}

Delivery read_delivery(Fields& body, const ServedModel& model) {
  Delivery delivery;
  delivery.model = openai::read_model_name(body, model);
  delivery.stream = body["stream"].boolean().value_or(false);
  delivery.as_urls = body["response_format"].one_of({"b64_json", "url"}) == "url";
  const std::string_view format =
      body["output_format"].one_of({"png", "jpeg", "jpg", "webp"}).value_or("png");
  delivery.encoding = {image_format_named(format).value_or(ImageFormat::png),
                       static_cast<int>(body["output_compression"].integer(0, 100).value_or(100))};
  static_cast<void>(body["background"].one_of({"auto", "opaque"}));
  return delivery;
}

// The uploads are decoded last, since that takes longest.
ImageCall read_call(Fields body, const ImageBackend& backend, std::optional<std::string_view> image,
                    std::optional<std::string_view> mask) {
  ImageCall call{{}, read_delivery(body, *backend.model)};
  call.series.count = static_cast<int>(body["n"].integer(1, kMostImages).value_or(1));
  const Field previews = body["partial_images"];
  call.series.previews = static_cast<int>(previews.integer(0, kMostPreviews).value_or(0));
  if (call.series.previews > 0 && !call.delivery.stream)
    previews.reject("needs 'stream' to be true.");
  if (body["lora"].is_set()) body["lora"].refuse("Merge the LoRA into the model.");
  for (const std::string_view key : {"image", "images", "mask", "url"}) {
    if (body[key].is_set())
      body[key].refuse(fmt::format("Upload files to {} in a form.", kEditsPath));
  }

  diffusion::ImageRequest request;
  request.prompt = body["prompt"].required().string().value_or("");
  request.negative_prompt = body["negative_prompt"].string().value_or("");
  request.truncate_prompt = body["truncate_prompt"].boolean().value_or(false);
  request.settings = read_settings(body);
  request.seed = body["seed"].integer(-1, UINT32_MAX);
  if (request.seed == -1) request.seed.reset();
  request.strength = body["strength"].number();
  body.report_unread({"user"});
  if (image) request.image = decode_image(*image, "The image");
  if (mask) request.mask = decode_image(*mask, "The mask");
  call.series.job = backend.worker->model().prepare(std::move(request));
  return call;
}

}  // namespace

ImageCall read_generation(std::string_view body, const ImageBackend& backend) {
  auto reader = Fields::body_reader();
  return read_call(Fields::parse(body, reader), backend, std::nullopt, std::nullopt);
}

ImageCall read_edit(std::string_view content_type, std::string_view body,
                    const ImageBackend& backend) {
  if (!http::is_form(content_type)) {
    fail<RequestError>(
        "{} takes multipart/form-data. Upload the image in a form, as 'curl -F' does.", kEditsPath);
  }
  std::optional<std::string_view> image;
  std::optional<std::string_view> mask;
  jinja::Dict fields;
  for (const http::FormPart& part : http::parse_form(content_type, body)) {
    const bool is_image = part.name == "image" || part.name == "image[]";
    if (!is_image && part.name != "mask" && part.name != "mask_image") {
      jinja::Value value = form_value(part, kScalars, "'image' and 'mask'");
      fields.set(jinja::Value::text(part.name), std::move(value));
    } else if (std::exchange(is_image ? image : mask, part.content)) {
      fail<RequestError>("The form has more than one {}, and the model takes one.",
                         is_image ? "image" : "mask");
    }
  }
  if (!image)
    throw FieldError("'image' is missing. Add it.", "image", "missing_required_parameter");
  return read_call(Fields({jinja::Value(std::move(fields)), ""}), backend, image, mask);
}

}  // namespace tandem::api::images
