#include "api/chat/chat_request.h"

#include "api/generation/prompt.h"

namespace tandem::api {
namespace {

struct RenderedChat {
  jinja::Value variables;
  MarkedText text;
  Prompt prompt;
};

RenderedChat render_and_encode(const ChatRequest& request, const ServedModel& model,
                               std::string_view tenant) {
  if (!model.chat_template) {
    throw FieldError(
        "This model has no chat template. Use /v1/completions, or serve it by itself with "
        "--chat-template FILE.",
        request.messages_field, "unsupported_parameter");
  }
  if (request.format.description) report_ignored(*request.format.description);
  const Chat& chat = request.chat;
  ChatImages images(chat.messages, model.images, std::string(tenant) + request.options.cache_salt);
  jinja::Value variables = chat.variables(model, images);
  MarkedText text = render_chat(variables, chat.continues, images.marks(), model);
  Prompt prompt = encode_chat(text, images.take_shown(), request.add_special_tokens, model);
  return {std::move(variables), std::move(text), std::move(prompt)};
}

}  // namespace

PreparedChat prepare_chat(const ChatRequest& request, const ServedModel& model,
                          std::string_view tenant) {
  GenerationSpec spec = request.options.spec(model);
  auto [variables, text, prompt] = render_and_encode(request, model, tenant);
  spec.tenant = tenant;
  spec.add_prompt(std::move(prompt));
  spec.text.decode.continuation = request.chat.continues;
  constrain_chat(request.chat, text, request.format, model, spec);
  return {std::move(spec), std::move(variables)};
}

std::vector<TokenId> tokenize_chat(const ChatRequest& request, const ServedModel& model,
                                   std::string_view tenant) {
  return render_and_encode(request, model, tenant).prompt.tokens;
}

std::string render_chat_text(const ChatRequest& request, const ServedModel& model,
                             std::string_view tenant) {
  return std::string(render_and_encode(request, model, tenant).text.view());
}

}  // namespace tandem::api
