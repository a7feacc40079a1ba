#include "worker/grpc/rpc_service.h"

#include "api/generation/generation_spec.h"
#include "api/generation/generation_task.h"
#include "api/openai/models.h"
#include "api/prompt_keys.h"
#include "json/writer.h"
#include "rpc/images.h"
#include "rpc/sampling.h"
#include "serving/handler.h"
#include "serving/profile_routes.h"
#include "worker/grpc/rpc_generate.h"

namespace tandem::worker {
namespace {

namespace wire = rpc::wire;
using serving::BodyPtr;
using serving::Handler;

constexpr size_t kTokenizerChunkBytes = 64 << 10;

std::string frame_of(const google::protobuf::MessageLite& message) {
  return message_frame(message.SerializeAsString());
}

wire::TextRules text_rules(const api::ServedModel& model, const std::string& tokenizer_digest) {
  wire::TextRules rules;
  for (const std::string& name : model.names) rules.add_names(name);
  rules.set_tokenizer_sha256(tokenizer_digest);
  rules.set_context_length(model.context_length);
  rules.set_chat_template(model.operator_text.chat_template);
  rules.set_generation_config_json(model.operator_text.generation_config);
  rules.set_template_arguments_json(model.operator_text.template_arguments);
  rpc::write_model_defaults(model.model_defaults, rules);
  if (model.images.rules) {
    rpc::write_image_rules(*model.images.rules, *rules.mutable_images());
    rules.mutable_images()->set_most_images(model.images.most_images);
  }
  return rules;
}

// Returns the request as the body of POST /start_profile.
std::string profile_window(std::string_view message) {
  const auto request = rpc::parse<wire::StartProfileRequest, RequestError>(message);
  if (!request.json().empty()) return request.json();
  if (request.has_output_dir()) {
    fail<RequestError>("output_dir is not supported. Give the server --profiler-config.");
  }
  JsonWriter json;
  json.begin_object();
  if (request.has_start_step()) json.key("delay_iterations").integer(request.start_step());
  if (request.has_num_steps()) json.key("max_iterations").integer(request.num_steps());
  return json.end_object().take();
}

}  // namespace

RpcService::RpcService(serving::Frontend& frontend, api::ModelRoutes& model,
                       const RpcOptions& options, const http::ServerOptions& http)
    : model_(model), listener_(frontend, routes_, options, http) {
  add("Generate", Access::client,
      [this](Handler& handler, BodyPtr body) { generate(handler, std::move(body)); });
  add_answer("Abort", Access::polled, &RpcService::abort);
  add_answer("HealthCheck", Access::probe, &RpcService::health);
  add_answer("GetModelInfo", Access::client, &RpcService::model_info);
  add_answer("GetServerInfo", Access::client, &RpcService::server_info);
  add_answer("GetLoads", Access::polled, &RpcService::loads);
  add_answer("GetTokenizer", Access::client, &RpcService::tokenizer);
  add_answer("GetHoldings", Access::polled, &RpcService::cached_prefixes);
  add_answer("GetStats", Access::polled, &RpcService::stats);
  add_profile("StartProfile", true);
  add_profile("StopProfile", false);
}

void RpcService::open(const Engine& engine, std::string tokenizer_archive, int http_port) {
  engine_ = &engine;
  tokenizer_archive_ = std::move(tokenizer_archive);
  tokenizer_digest_ = to_hex(sha256({bytes_of(tokenizer_archive_)}));
  const api::ServedModel& model = *model_.models().sole()->model;
  wire::GetModelInfoResponse info;
  info.set_model_path(model.source);
  info.set_tokenizer_path(model.source);
  info.set_is_generation(true);
  info.set_served_model_name(model.names.front());
  info.set_max_context_length(model.context_length);
  info.set_max_req_input_len(model.context_length - 1);
  info.set_vocab_size(engine.model().info().vocab_size);
  for (const TokenId id : api::end_tokens(model)) info.add_eos_token_ids(id);
  info.set_default_sampling_params_json(api::openai::default_sampling(model));
  info.set_fingerprint(to_hex(model.fingerprint));
  *info.mutable_text() = text_rules(model, tokenizer_digest_);
  text_digest_ = to_hex(sha256({bytes_of(info.text().SerializeAsString())}));
  info.set_text_digest(text_digest_);
  info.set_loaded_at(model.loaded_at);
  info.set_http_port(http_port);
  model_info_ = frame_of(info);
}

void RpcService::add(std::string_view method, Access access, serving::Route::Serve serve) {
  // Requests that are finishing during a shutdown may still need to be stopped.
  serving::Route::Check check;
  if (access != Access::probe && method != "Abort") {
    check = [this](const http::Request& /*request*/) { model_.check_available(); };
  }
  routes_.add({"POST", paths_.emplace_back(rpc::kService).append(method), access, std::move(check),
               std::move(serve)});
}

void RpcService::add_answer(std::string_view method, Access access, Answer answer) {
  add(method, access, [this, answer](Handler& handler, const BodyPtr& body) {
    handler.respond(200, "", (this->*answer)({body ? body->text() : "", handler.context().tenant}));
  });
}

void RpcService::add_profile(std::string_view method, bool starts) {
  add(method, Access::client, [this, starts](Handler& handler, const BodyPtr& body) {
    serving::WorkQueues& queues = model_.queues();
    serving::respond_from(
        queues.for_body(body->text().size()), queues.loop, handler,
        [&profiler = model_.profiler(), starts, body] {
          wire::ProfileResponse response;
          response.set_success(true);
          response.set_message(starts
                                   ? serving::start_profile(profile_window(body->text()), profiler)
                                   : serving::stop_profile("", profiler));
          return frame_of(response);
        });
  });
}

void RpcService::generate(Handler& handler, BodyPtr body) {
  const auto& backend = dynamic_cast<const api::TextBackend&>(*model_.models().sole());
  const serving::Tenant tenant = handler.context().tenant;
  handler.context().report->operation = "text_completion";
  handler.context().report->model = backend.model->names.front();
  const auto generator =
      std::make_shared<Aborts::Lister>(aborts_, backend.generator_for(handler.context()));
  api::start_generation_task(
      handler, model_.queues(), std::move(body), generator,
      [generator, tenant, model = backend.model,
       text_digest = text_digest_](std::string_view message) {
        const auto request = rpc::parse<wire::GenerateRequest, RequestError>(message);
        const auto differs = [](const std::string& expected, const std::string& own) {
          return !expected.empty() && expected != own;
        };
        if (differs(request.fingerprint(), to_hex(model->fingerprint)) ||
            differs(request.text_digest(), text_digest)) {
          throw http::StatusError(409, "unlike_worker",
                                  "The worker has another model or other settings than the request "
                                  "expects. Call GetModelInfo again.");
        }
        // Another tenant cannot abort it, whatever ids it guesses.
        generator->name = tenant.salt(request.request_id());
        return read_generate(request, *model, tenant.salt(""));
      });
}

std::string RpcService::abort(const Query& query) const {
  const auto wanted = rpc::parse<wire::AbortRequest, RequestError>(query.message);
  if (wanted.request_id().empty()) {
    fail<RequestError>(
        "request_id is empty. Give a request an id to abort it, or cancel its call.");
  }
  wire::AbortResponse response;
  response.set_success(
      aborts_->abort(query.tenant.salt(wanted.request_id()),
                     wanted.has_index() ? std::optional(wanted.index()) : std::nullopt));
  if (!response.success()) response.set_message("No such request is under way.");
  return frame_of(response);
}

std::string RpcService::health(const Query& /*query*/) const {
  wire::HealthCheckResponse response;
  try {
    model_.check_available();
    response.set_healthy(true);
  } catch (const http::StatusError& refusal) {
    response.set_message(refusal.what());
    response.set_code(refusal.code);
  }
  return frame_of(response);
}

std::string RpcService::model_info(const Query& /*query*/) const { return model_info_; }

std::string RpcService::server_info(const Query& /*query*/) const {
  const api::ServedModel& model = *model_.models().sole()->model;
  const SchedulerStats stats = engine_->stats().scheduler;
  wire::GetServerInfoResponse response;
  auto& arguments = *response.mutable_server_args()->mutable_fields();
  arguments["model_path"].set_string_value(model.source);
  arguments["served_model_name"].set_string_value(model.names.front());
  arguments["context_length"].set_number_value(model.context_length);
  for (const char* size : {"tp_size", "dp_size"}) arguments[size].set_number_value(1);
  response.set_active_requests(stats.running + stats.waiting);
  response.set_uptime_seconds(std::chrono::duration<double>(http::Clock::now() - start_).count());
  response.set_server_type("grpc");
  response.set_max_total_num_tokens(stats.pages * kPagePositions);
  return frame_of(response);
}

std::string RpcService::loads(const Query& /*query*/) const {
  const EngineStats engine = engine_->stats();
  const SchedulerStats& stats = engine.scheduler;
  wire::GetLoadsResponse response;
  response.set_dp_rank_count(1);
  wire::SchedulerLoad& load = *response.add_loads();
  load.set_num_running_reqs(stats.running);
  load.set_num_waiting_reqs(stats.waiting);
  load.set_num_total_reqs(stats.running + stats.waiting);
  load.set_num_used_tokens(stats.held_pages * kPagePositions);
  load.set_max_total_num_tokens(stats.pages * kPagePositions);
  load.set_token_usage(static_cast<double>(stats.held_pages) / stats.pages);
  load.set_cache_hit_rate(static_cast<double>(engine.cached_tokens) /
                          static_cast<double>(std::max<uint64_t>(engine.prompt_tokens, 1)));
  return frame_of(response);
}

std::string RpcService::tokenizer(const Query& /*query*/) const {
  std::string frames;
  for (size_t at = 0; at < tokenizer_archive_.size(); at += kTokenizerChunkBytes) {
    wire::GetTokenizerChunk chunk;
    chunk.set_data(tokenizer_archive_.substr(at, kTokenizerChunkBytes));
    if (at + kTokenizerChunkBytes >= tokenizer_archive_.size()) chunk.set_sha256(tokenizer_digest_);
    frames += frame_of(chunk);
  }
  return frames;
}

std::string RpcService::stats(const Query& /*query*/) const {
  wire::GetStatsResponse response;
  response.set_stats(model_.models().stats());
  return frame_of(response);
}

std::string RpcService::cached_prefixes(const Query& query) const {
  wire::GetHoldingsResponse response;
  response.set_holdings(api::cached_prefixes_json(engine_->held_keys(query.tenant.publisher())));
  return frame_of(response);
}

}  // namespace tandem::worker
