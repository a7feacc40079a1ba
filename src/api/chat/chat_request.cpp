#include "api/chat/chat_request.h"

#include "api/generation/prompt.h"

namespace tandem::api {
namespace {

jinja::Value template_variables(const ChatRequest& request, const ServedModel& model) {
  if (!model.chat_template) {
    throw FieldError(
        "This model has no chat template. Use /v1/completions, or start the server with "
        "--chat-template FILE.",
        request.messages_field, "unsupported_parameter");
  }
  if (request.format.description) report_ignored(*request.format.description);
  return request.chat.variables(model);
}

}  // namespace

PreparedChat prepare_chat(const ChatRequest& request, const ServedModel& model,
                          std::string_view tenant) {
  PreparedChat prepared{request.options.spec(model), template_variables(request, model)};
  GenerationSpec& spec = prepared.spec;
  spec.tenant = tenant;
  const MarkedText prompt = render_chat(prepared.variables, request.chat.continues, model);
  spec.add_prompt({encode_chat(prompt, request.add_special_tokens, model), std::nullopt});
  spec.text.decode.continuation = request.chat.continues;
  constrain_chat(request.chat, prompt, request.format, model, spec);
  return prepared;
}

std::vector<TokenId> tokenize_chat(const ChatRequest& request, const ServedModel& model) {
  const MarkedText prompt =
      render_chat(template_variables(request, model), request.chat.continues, model);
  return encode_chat(prompt, request.add_special_tokens, model);
}

}  // namespace tandem::api
