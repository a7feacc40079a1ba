// Reads the input as a body of each protocol besides OpenAI's completions, and as an image's URL.

#include "api/anthropic/request.h"
#include "api/chat/image_source.h"
#include "api/llama_cpp/completion.h"
#include "api/ollama/embed.h"
#include "api/ollama/request.h"
#include "api/responses/request.h"
#include "api/responses/store.h"
#include "api/scripted.h"
#include "fuzz/request_checks.h"

namespace {

using namespace tandem;
using namespace tandem::fuzz;

const api::ServedModel& model() {
  static const api::ServedModel kModel = testing::tiny_served_model();
  return kModel;
}

void prepare(const api::ChatRequest& chat) {
  attempt([&] { return api::tokenize_chat(chat, model(), ""); },
          [](const std::vector<TokenId>& ids) {
            for (const TokenId id : ids) require(id >= 0 && id < std::ssize(*model().tokenizer));
          });
}

void read_as_ollama(std::string_view body) {
  namespace ollama = api::ollama;
  static const ollama::Catalog kCatalog(
      R"({"data":[{"id":"tiny","owned_by":"tandem"},{"id":"e5","type":"embedding"}]})", false);
  for (const bool variant : {false, true}) {
    attempt([&] { return ollama::read_request(body, variant, kCatalog); },
            [](const ollama::Request& request) {
              if (const auto* chat = std::get_if<api::ChatRequest>(&request.work)) prepare(*chat);
              if (const auto* text = std::get_if<ollama::Request::Completion>(&request.work))
                require_json_object(text->body);
            });
    attempt([&] { return ollama::read_embed_request(body, variant, kCatalog); },
            [](const ollama::EmbedRequest& request) {
              if (!request.body.empty()) require_json_object(request.body);
            });
  }
}

void read_as_responses(std::string_view body) {
  history::Options options;
  options.address = "memory";
  const history::OpenHistory opened = history::open(options);
  api::responses::ChainCache chains;
  const api::responses::Store store(*opened.history, chains, "");
  attempt([&] { return api::responses::Request(body, false).take_chat(store); }, prepare);
  attempt([&] { return store.create_conversation(body); }, require_json_object);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view body(reinterpret_cast<const char*>(data), size);
  read_as_ollama(body);
  read_as_responses(body);
  attempt([&] { return api::anthropic::read_request(body, false).chat; }, prepare);
  for (const auto read : {api::llama_cpp::read_completion, api::llama_cpp::read_infill}) {
    attempt([&] { return read(body, model(), "id", ""); },
            [](const api::Call& call) {
              for (const GenerationRequest& request : call.requests) request.sampling.check();
            });
  }
  // No host is allowed, so nothing is fetched.
  attempt([&] { return api::read_image_url(body, {}, {}, "it"); },
          [&](const std::string& bytes) { require(bytes.size() <= size); });
  return 0;
}
