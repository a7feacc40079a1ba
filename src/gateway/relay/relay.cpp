#include "gateway/relay/relay.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "api/event_stream.h"
#include "api/keep_alive.h"
#include "base/log.h"
#include "serving/auth/peer_key.h"

namespace tandem::gateway {
namespace {

// A broken stream's client is waiting, so a worker that comes back must be found soon.
constexpr Clock::duration kLongestStreamPause = seconds(1);
constexpr Clock::duration kPromisePause = milliseconds(50);

bool is_passing_fault(int status) {
  return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

bool holds(const std::vector<uint64_t>& identities, const Worker& worker) {
  return std::ranges::find(identities, worker.identity) != identities.end();
}

std::string_view routing_key(const http::Request& request) {
  for (const char* name : {"X-SMG-Routing-Key", "Authorization", "X-Forwarded-For", "Cookie"}) {
    if (const std::string_view value = request.header(name); !value.empty()) return value;
  }
  return {};
}

std::optional<uint64_t> target_worker(const http::Request& request, const RelayHost& host) {
  const std::string_view text = request.header("X-SMG-Target-Worker");
  if (text.empty()) return std::nullopt;
  if (host.options.policy.name != "consistent_hashing") {
    fail<RequestError>("X-SMG-Target-Worker needs --policy consistent_hashing. Leave it out.");
  }
  size_t index = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), index);
  const auto& workers = host.registry.workers();
  if (error != std::errc() || end != text.data() + text.size() || index >= workers.size()) {
    fail<RequestError>("X-SMG-Target-Worker is '{}', but must be an index into GET /workers.",
                       printable(text));
  }
  return workers[index]->identity;
}

}  // namespace

void Relay::start(RelayHost& host, const api::Endpoint& endpoint, serving::ResponseSink& sink,
                  serving::BodyPtr body) {
  const auto relay = std::make_shared<Relay>(host, endpoint, sink, std::move(body));
  sink.attach(relay);
  if (relay->pass_->admitted()) relay->run([&] { relay->start_attempt(); });
}

Relay::Relay(RelayHost& host, const api::Endpoint& endpoint, serving::ResponseSink& sink,
             serving::BodyPtr body)
    : host_(host),
      endpoint_(endpoint),
      sink_(sink),
      body_(std::move(body)),
      summary_(api::RequestSummary::of(body_->text(), endpoint.form_type(sink.context().request))),
      model_(host.registry.resolve_model(summary_.model, *endpoint.model_type)),
      target_(target_worker(sink.context().request, host)),
      deadline_(host.loop,
                [this] {
                  run([] {
                    throw http::StatusError(
                        504, "request_timeout",
                        "The answer took too long. Ask for fewer tokens, or raise "
                        "--request-timeout-secs.");
                  });
                }),
      pause_(host.loop, [this] { run([this] { start_attempt(); }); }) {
  sink.context().report->operation = endpoint.operation;
  sink.context().report->model = model_;
  const serving::Tenant& tenant = sink.context().tenant;
  // A worker refuses a salt that is not a string, so the tenant's salt must not replace such a
  // value.
  is_salted_ = endpoint.generates && !tenant.is_everyone() && !summary_.has_malformed_salt;
  summary_.cache_salt = tenant.salt(summary_.cache_salt);
  if (host.registry.needs_prompt_keys() && endpoint.generates) {
    prompt_keys_ = api::prompt_keys(summary_);
  }
  pass_.emplace(host.admission, sink.context().share,
                [this](bool admitted) { run([&] { on_admission(admitted); }); });
  if (!pass_->admitted()) claim_.emplace(host.registry, model_);
  if (!endpoint.operation.empty())
    meter_.emplace(sink.context(), host.models[model_], endpoint.generates, body_->text().size());
  deadline_.set(host.options.request_timeout);
}

void Relay::on_drained() {
  if (transfer_) transfer_->resume();
}

std::string Relay::heartbeat() { return std::string(api::kHeartbeat); }

std::string Relay::failure(const http::StatusError& error) { return api::stream_failure(error); }

void Relay::on_admission(bool admitted) {
  if (!admitted) {
    throw http::StatusError(408, "queue_timeout",
                            "The request waited too long for its turn. Try again later, or raise "
                            "--queue-timeout-secs.",
                            1);
  }
  start_attempt();
}

void Relay::start_attempt() {
  WorkerRegistry::WorkerPtr worker = choose_worker();
  if (!worker && claim_ && !target_) worker = claim_->leaving_worker();
  claim_.reset();
  if (!worker) {
    if (!target_ && host_.registry.awaits_worker(model_)) {
      if (broken_since_) broken_since_ = Clock::now();  // Only the request's own deadline counts.
      pause_.set(kPromisePause);
    } else if (sink_.streaming()) {
      try_again(cause_);
    } else {
      give_up();
    }
    return;
  }
  if (++attempt_count_ > 1) ++host_.retries;
  sink_.context().report->details = {{"worker", worker->url()},
                                     {"attempts", int64_t{attempt_count_}}};
  if (!holds(tried_, *worker)) tried_.push_back(worker->identity);
  if (meter_) meter_->begin_attempt(summary_.stream);
  reply_ = {};
  gets_events_ = false;
  prefill_attempt_.reset();
  choose_prefill_worker(*worker);
  transfer_.reset();
  transfer_ = worker->link().send(upstream_request_for(*worker), *this);
  attempt_.emplace(worker, prompt_keys_, [this] { on_failure("it stopped answering"); });
}

WorkerRegistry::WorkerPtr Relay::choose_worker() {
  const auto fits = [&](const Worker& worker) {
    return worker.serves(model_) && !holds(ruled_out_, worker) &&
           target_.value_or(worker.identity) == worker.identity &&
           (resume_log_.events() == 0 || worker.can_resume());
  };
  const auto is_new = [&](const Worker& worker) { return !holds(tried_, worker) && fits(worker); };
  const auto is_meant = [&](const Worker& worker) {
    return worker.spec().role != Role::prefill && is_new(worker);
  };
  const Affinity request = affinity();
  WorkerRegistry::WorkerPtr worker = host_.registry.choose(is_meant, request);
  if (!worker) worker = host_.registry.choose(is_new, request);
  return worker ? worker : host_.registry.choose(fits, request);
}

// The decode worker fetches the KV pages itself, and copes with any fault of the prefill worker.
void Relay::choose_prefill_worker(Worker& decoder) {
  if (!may_split_ || decoder.spec().role != Role::decode || !endpoint_.generates) return;
  const WorkerRegistry::WorkerPtr worker = host_.registry.choose_for_prefill(
      [&](const Worker& each) {
        return each.spec().role == Role::prefill && each.computes_as(decoder);
      },
      affinity());
  sink_.context().report->details.push_back({"prefill", worker ? worker->url() : "none"});
  if (!std::exchange(decoder.unpaired, !worker) && !worker) {
    log::warn(
        "worker {} computes its own prompts: no prefill worker with its model, --weights and --kv "
        "is ready.",
        decoder.url());
  }
  if (worker) prefill_attempt_.emplace(worker, prompt_keys_, [this] { prefill_attempt_.reset(); });
}

Affinity Relay::affinity() const { return {prompt_keys_, routing_key(sink_.context().request)}; }

// The body is forwarded whole, so that no field is lost.
UpstreamRequest Relay::upstream_request_for(const Worker& worker) {
  http::Headers headers = sink_.context().onward_headers(worker.can_resume());
  if (const std::string_view form = endpoint_.form_type(sink_.context().request); !form.empty())
    headers.emplace_back("Content-Type", form);
  const auto keep_alive =
      api::KeepAlive::of_header(sink_.context().request.header(api::KeepAlive::kHeader));
  if (keep_alive && worker.can_resume())
    headers.emplace_back(api::KeepAlive::kHeader, keep_alive->header());
  if (prefill_attempt_) {
    headers.emplace_back(serving::kPrefillHeader, prefill_attempt_->worker().link().pages_url());
    headers.emplace_back(serving::kPeerKeyHeader, host_.registry.peer_key());
  }
  UpstreamRequest upstream = worker.request_for(endpoint_.path, std::move(headers));
  upstream.body = body_;
  upstream.owner = sink_.context().owner;
  const bool wants_ticket =
      summary_.stream && endpoint_.resumes && !summary_.has_resume_field && worker.can_resume();
  if (std::string resume = resume_log_.begin_attempt(wants_ticket); !resume.empty()) {
    upstream.members.push_back(std::move(resume));
  }
  // Another server may refuse the field, so it is sent there only if there are keys to keep apart.
  if (is_salted_ && (worker.can_resume() || host_.options.frontend.keys.size() > 1)) {
    upstream.members.push_back(fmt::format(R"("{}":"{}")",
                                           worker.spec().hosted ? "prompt_cache_key" : "cache_salt",
                                           summary_.cache_salt));
  }
  return upstream;
}

void Relay::on_head(const http::Response& response) {
  run([&] {
    attempt_->worker().note_bytes();
    const std::string_view type = http::find_header(response.headers, "Content-Type");
    reply_.status = response.status;
    for (const auto& [name, value] : response.headers) {
      if (http::equal_ignoring_case(name, serving::Notices::kHeader)) sink_.add_notice(value);
    }
    ends_at_close_ = response.ends_at_close;
    gets_events_ = response.status == 200 && type.starts_with("text/event-stream");
    if (!gets_events_) {
      reply_.content_type = type;
      reply_.retry_after = http::find_header(response.headers, "Retry-After");
    } else if (!sink_.streaming()) {
      sink_.start_stream(serving::kEventStream);
    }
  });
}

void Relay::on_data(std::string_view bytes) {
  run([&] {
    attempt_->worker().note_bytes();
    if (gets_events_) {
      pass_events(bytes);
    } else if (reply_.body.append(bytes).size() > kMostReplyBytes) {
      throw http::StatusError(502, "reply_too_large",
                              "The worker's reply is over 256 MiB. Ask for less, or for a stream.");
    }
  });
}

void Relay::pass_events(std::string_view bytes) {
  const int64_t before = resume_log_.events();
  std::string events;
  std::optional<std::string> fault;
  try {
    resume_log_.pass(bytes, events, [this](std::string_view event) {
      if (meter_) meter_->read_event(event);
    });
  } catch (const Error& error) {
    fault = error.what();
  }
  if (meter_) meter_->note_tokens(resume_log_.tokens());
  sink_.write(events);
  if (resume_log_.events() > before) {
    prefill_attempt_.reset();
    attempt_->note_prompt_computed();
  }
  if (resume_log_.events() > before && broken_since_) {
    if (before > 0) ++host_.resumes;
    broken_since_.reset();
    tried_ = {attempt_->worker().identity};
    ruled_out_.clear();
    failed_attempts_ = 0;
    pauses_ = 0;
  }
  if (fault) {
    blame_worker(*fault);
  } else if (sink_.congested()) {
    transfer_->pause();
  }
}

void Relay::on_done() {
  run([this] {
    if (!gets_events_) {
      judge_reply();
    } else if (resume_log_.has_end_mark() || (resume_log_.may_end() && !ends_at_close_)) {
      finish();
    } else {
      blame_worker("its stream ended early");
    }
  });
}

void Relay::on_failure(const std::string& cause) {
  run([&] {
    if (resume_log_.has_end_mark()) {
      finish();
    } else {
      blame_worker(cause);
    }
  });
}

void Relay::judge_reply() {
  Worker& worker = attempt_->worker();
  const int status = reply_.status;
  const std::string cause = fmt::format("it answered with status {}", status);
  if (status == 401 || status / 100 == 3) {
    // The client would take these statuses for its own fault.
    ruled_out_.push_back(worker.identity);
    blame_worker(cause + (status == 401 ? ", so check --worker-api-key" : ", so check its URL"));
  } else if (status == 403 && prefill_attempt_) {
    log::warn(
        "worker {} would not take pages, so it computes the prompt. Give it --role decode and the "
        "gateway's --peer-key.",
        worker.url());
    may_split_ = false;
    std::erase(tried_, worker.identity);
    start_attempt();
  } else if (is_passing_fault(status)) {
    // A worker that is busy is not broken, and any client can make it busy.
    const bool is_busy = status == 503 && !reply_.retry_after.empty();
    // The request itself may cause these statuses, so they count against the worker only once a
    // retry has succeeded.
    const bool is_unproven = (status == 500 || status == 504) && host_.options.retry.attempts > 1;
    if (is_unproven && !holds(erred_, worker)) erred_.push_back(worker.identity);
    if (is_busy || is_unproven) {
      worker.note_doubt();
    } else if (status >= 500) {
      worker.note_failure(cause);
    }
    if (!reply_.retry_after.empty() && !sink_.streaming()) ruled_out_.push_back(worker.identity);
    try_again(cause);
  } else if (sink_.streaming()) {
    ruled_out_.push_back(worker.identity);
    try_again(status == 409 ? "another worker has other weights or settings" : cause);
  } else {
    finish();
  }
}

void Relay::blame_worker(const std::string& cause) {
  attempt_->worker().note_failure(cause);
  reply_ = {};
  try_again(cause);
}

void Relay::try_again(const std::string& cause) {
  if (attempt_) {
    log::info("request id={} failed at worker {} after {} events: {}", sink_.context().id,
              attempt_->worker().url(), resume_log_.events(), cause);
    // A stream keeps waiting for workers that are down or busy, but uses up a retry when a worker
    // accepts it and then fails.
    if (!sink_.streaming() || gets_events_) ++failed_attempts_;
    cause_ = cause;
  }
  transfer_.reset();
  attempt_.reset();
  prefill_attempt_.reset();
  const GatewayOptions& options = host_.options;
  const Clock::time_point now = Clock::now();
  if (!broken_since_) broken_since_ = now;
  if (!resume_log_.can_go_on() || failed_attempts_ >= options.retry.attempts ||
      (sink_.streaming() && now - *broken_since_ >= options.admission.queue_timeout)) {
    give_up();
    return;
  }
  const Clock::duration delay =
      options.retry.delay(pauses_++, std::uniform_real_distribution()(host_.jitter));
  pause_.set(sink_.streaming() ? std::min(delay, kLongestStreamPause) : delay);
}

void Relay::finish() {
  if (!erred_.empty() && (sink_.streaming() || reply_.status < 400)) {
    for (const WorkerRegistry::WorkerPtr& worker : host_.registry.workers()) {
      if (holds(erred_, *worker)) worker->note_failure("it failed a request that a retry answered");
    }
  }
  attempt_->worker().note_success();
  if (sink_.streaming()) {
    if (meter_) meter_->finish(200, "");
    sink_.end_stream();
  } else {
    send_reply();
  }
}

void Relay::give_up() {
  if (attempt_count_ == 0) throw no_available_worker();
  if (sink_.streaming() || reply_.status == 0) {
    if (cause_.ends_with('.')) cause_.pop_back();
    throw http::StatusError(
        502, "worker_failed",
        fmt::format("A worker failed, and no other could {}: {}. Send the request again.",
                    resume_log_.events() > 0 ? "finish the answer" : "take its place", cause_));
  }
  send_reply();
}

void Relay::send_reply() {
  if (meter_) meter_->finish(reply_.status, reply_.body);
  http::Headers headers;
  if (!reply_.retry_after.empty()) headers.emplace_back("Retry-After", reply_.retry_after);
  if (reply_.status >= 400) sink_.context().error_code = "refused_by_worker";
  sink_.respond(reply_.status, reply_.content_type, reply_.body, std::move(headers));
}

}  // namespace tandem::gateway
