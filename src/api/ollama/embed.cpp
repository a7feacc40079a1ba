#include "api/ollama/embed.h"

#include <simdjson.h>

#include "api/embeddings/routes.h"
#include "api/ollama/inner_request.h"

namespace tandem::api::ollama {
namespace {

// The numbers are copied as they are written, since a batch has millions.
std::string restate_vectors(const std::string& openai_json, const EmbedRequest& request,
                            http::Clock::duration took) {
  const simdjson::padded_string padded(openai_json);
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document reply = parser.iterate(padded);
  JsonWriter json;
  json.begin_object().key(request.is_single ? "embedding" : "embeddings");
  if (!request.is_single) json.begin_list();
  for (simdjson::ondemand::object item : reply["data"]) {
    simdjson::ondemand::value vector = item["embedding"];
    json.raw(simdjson::to_json_string(vector).value());
    if (request.is_single) return json.end_object().take();
  }
  if (request.is_single) return json.raw("[]").end_object().take();
  json.end_list().key("model").string(request.model);
  json.key("total_duration").integer(std::chrono::nanoseconds(took).count());
  if (int64_t tokens = 0; reply["usage"]["prompt_tokens"].get(tokens) == simdjson::SUCCESS)
    json.key("prompt_eval_count").integer(tokens);
  return json.end_object().take();
}

class EmbedTask final : public InnerRequest {
 public:
  EmbedTask(serving::WorkQueues& queues, EmbedRequest request, serving::ResponseSink& sink)
      : InnerRequest(sink), queues_(queues), request_(std::move(request)) {}

 private:
  void on_end(std::string_view body) override {
    serving::ResponseSink& sink = client();
    serving::TaskHandle(queues_.loop, weak_from_this(), sink)
        .offload(queues_.bulky_replies, sink.context(),
                 [&sink, request = request_, body = std::string(body),
                  took = http::Clock::now() - sink.context().start] {
                   return [&sink, json = restate_vectors(body, request, took)] {
                     sink.respond(200, serving::kJson, json);
                   };
                 });
  }

  serving::WorkQueues& queues_;
  EmbedRequest request_;
};

}  // namespace

EmbedRequest read_embed_request(std::string_view body, bool is_single, const Catalog& catalog) {
  jinja::JsonReader reader = Fields::body_reader();
  Fields fields = Fields::parse(body, reader);
  const Listed& model = catalog.find(fields["model"]);
  EmbedRequest request{std::string(*fields["model"].string()), model.name(), is_single,
                       read_keep_alive(fields["keep_alive"]), ""};
  const Field input = fields[is_single ? "prompt" : "input"];
  if (is_single) static_cast<void>(input.string());
  JsonWriter json;
  json.begin_object().key("model").string(model.name());
  if (const auto dimensions = fields["dimensions"].integer(0); dimensions > 0)
    json.key("dimensions").integer(*dimensions);
  const bool truncates = fields["truncate"].boolean().value_or(true);
  if (model.is_tandem()) {
    json.key("truncate").boolean(truncates);
    if (!is_single) json.key("normalize").boolean(true);
  }
  // Clients send the options of a chat, none of which concerns an embedding.
  fields.report_unread({"options"});
  if (input.value().truthy())
    request.body = json.key("input").value(input.value()).end_object().take();
  return request;
}

void start_embedding(const Host& host, EmbedRequest request, serving::ResponseSink& sink) {
  if (request.body.empty()) {
    sink.respond(200, serving::kJson, restate_vectors(R"({"data":[]})", request, {}));
    return;
  }
  std::string body = std::exchange(request.body, {});
  std::make_shared<EmbedTask>(host.queues, std::move(request), sink)
      ->start(host, embeddings::kEmbeddingModel.path, std::move(body));
}

}  // namespace tandem::api::ollama
