#include "api/llama_cpp/routes.h"

#include <algorithm>

#include "api/llama_cpp/completion.h"
#include "api/openai/messages.h"
#include "api/openai/other_fields.h"
#include "api/openai/routes.h"
#include "api/openai/settings.h"
#include "base/version.h"
#include "json/writer.h"

namespace tandem::api::llama_cpp {

void start_completion(serving::ResponseSink& sink, serving::WorkQueues& queues,
                      serving::BodyPtr body, const ModelLease& model) {
  openai::start_call(read_completion, sink, queues, std::move(body), model);
}

void start_infill(serving::ResponseSink& sink, serving::WorkQueues& queues, serving::BodyPtr body,
                  const ModelLease& model) {
  openai::start_call(read_infill, sink, queues, std::move(body), model);
}

void start_apply_template(serving::ResponseSink& sink, serving::WorkQueues& queues,
                          serving::BodyPtr body, const ModelLease& model) {
  serving::WorkQueue& queue = queues.for_prompt(body->text());
  serving::respond_from(
      queue, queues.loop, sink, [body = std::move(body), model, tenant = sink.context().tenant] {
        jinja::JsonReader reader = Fields::body_reader();
        Fields fields = Fields::parse(body->text(), reader);
        openai::read_model_name(fields, *model->model);
        const ChatRequest request = openai::read_chat_prompt(fields, reader);
        openai::check_other_fields(fields);
        const std::string text = render_chat_text(request, *model->model, tenant.salt(""));
        return JsonWriter().begin_object().key("prompt").string(text).end_object().take();
      });
}

std::string props(std::string_view entry_json, std::string_view chat_template) {
  Fields entry({jinja::parse_variables(entry_json, "The model"), ""});
  Fields meta(entry["meta"]);
  const int64_t context =
      entry["max_model_len"].integer(0).value_or(meta["n_ctx"].integer(0).value_or(0));
  const bool sees =
      std::ranges::count(entry["input_modalities"].items(), "image", &Field::string) > 0;
  JsonWriter json;
  json.begin_object()
      .key("default_generation_settings")
      .begin_object()
      .key("n_ctx")
      .integer(context);
  const Field sampling = entry["default_sampling"];
  sampling.is_set() ? json.key("params").value(sampling.value()) : json.key("params").raw("{}");
  json.end_object().key("total_slots").integer(meta["slots"].integer(0).value_or(1));
  json.key("model_alias").string(entry["id"].string().value_or(""));
  json.key("model_path")
      .string(entry["root"].string().value_or(""))
      .key("chat_template")
      .string(chat_template);
  json.key("modalities")
      .begin_object()
      .key("vision")
      .boolean(sees)
      .key("audio")
      .boolean(false)
      .end_object();
  return json.key("build_info").string(fmt::format("tandem {}", version())).end_object().take();
}

}  // namespace tandem::api::llama_cpp
