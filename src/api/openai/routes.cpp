#include "api/openai/routes.h"

#include <utility>

#include "api/generation/generation_task.h"
#include "api/openai/completions.h"
#include "api/prompt_keys.h"

namespace tandem::api::openai {

void start_call(ReadCall read, serving::ResponseSink& sink, serving::WorkQueues& queues,
                serving::BodyPtr body, const ModelLease& model) {
  const serving::RequestContext& client = sink.context();
  start_generation_task(
      sink, queues, std::move(body), dynamic_cast<const TextBackend&>(*model).generator_for(client),
      [read, model, id = client.id, tenant = client.tenant](std::string_view text) {
        Call call = read(text, *model->model, id, tenant.salt(""));
        call.lease = model;
        // Prompt keys cover the whole field, so they identify a prompt only if there is just one.
        if (call.requests.back().sampling.choice + 1 == std::ssize(call.requests)) {
          call.requests.front().prompt_keys = prompt_keys(RequestSummary::of(text));
        }
        return call;
      });
}

void start_chat_completion(serving::ResponseSink& sink, serving::WorkQueues& queues,
                           serving::BodyPtr body, const ModelLease& model) {
  start_call(chat_completion, sink, queues, std::move(body), model);
}

void start_completion(serving::ResponseSink& sink, serving::WorkQueues& queues,
                      serving::BodyPtr body, const ModelLease& model) {
  start_call(completion, sink, queues, std::move(body), model);
}

void start_tokenize(serving::ResponseSink& sink, serving::WorkQueues& queues, serving::BodyPtr body,
                    const ModelLease& model) {
  serving::WorkQueue& queue = queues.for_prompt(body->text());
  serving::respond_from(queue, queues.loop, sink,
                        [body = std::move(body), model, tenant = sink.context().tenant] {
                          return tokenize(body->text(), *model->model, tenant.salt(""));
                        });
}

void start_detokenize(serving::ResponseSink& sink, serving::WorkQueues& queues,
                      serving::BodyPtr body, const ModelLease& model) {
  serving::WorkQueue& queue = queues.for_body(body->text().size());
  serving::respond_from(queue, queues.loop, sink, [body = std::move(body), model] {
    return detokenize(body->text(), *model->model);
  });
}

}  // namespace tandem::api::openai
