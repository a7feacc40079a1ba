#include "api/model_list.h"

#include "api/anthropic/models.h"
#include "api/anthropic/routes.h"

namespace tandem::api {

void respond_with_models(serving::Handler& handler, const std::string& openai_json) {
  const http::Request& request = handler.request();
  if (!anthropic::is_spoken_in(request)) {
    handler.respond(200, serving::kJson, openai_json);
    return;
  }
  const anthropic::ModelPage page{request.parameter("limit"), request.parameter("after_id"),
                                  request.parameter("before_id")};
  handler.respond(200, serving::kJson, anthropic::models_reply(openai_json, page));
}

}  // namespace tandem::api
