#include "gateway/routing/worker_registry.h"

#include <algorithm>
#include <set>

#include "api/field.h"
#include "base/log.h"
#include "serving/auth/peer_key.h"
#include "serving/errors.h"

namespace tandem::gateway {
namespace {

constexpr Clock::duration kSweepInterval = milliseconds(100);

}  // namespace

http::StatusError no_available_worker() {
  return {503, "no_available_workers",
          "No worker is available. Try again shortly; GET /workers shows their state.", 1};
}

WorkerRegistry::Claim::Claim(const WorkerRegistry& registry, const std::string& model) {
  for (const WorkerPtr& worker : registry.workers()) {
    if (worker->intent != Worker::Intent::serve || !worker->serves(model)) continue;
    ++workers_.emplace_back(worker)->claims;
  }
}

WorkerRegistry::Claim::~Claim() {
  for (const WorkerPtr& worker : workers_) --worker->claims;
}

WorkerRegistry::WorkerPtr WorkerRegistry::Claim::leaving_worker() const {
  WorkerPtr best;
  for (const WorkerPtr& worker : workers_) {
    if (worker->intent == Worker::Intent::leave && worker->health() == Worker::Health::ready &&
        (!best || worker->load < best->load)) {
      best = worker;
    }
  }
  return best;
}

WorkerRegistry::WorkerRegistry(serving::WorkQueues& queues, const GatewayOptions& options)
    : queues_(queues),
      options_(options),
      peer_key_(options.peer_key),
      policy_(options.policy, std::random_device()()),
      prefill_policy_(options.prefill_policy, std::random_device()()),
      sweep_timer_(queues.loop, [this] { sweep(); }) {
  if (options.worker_certificates) trust_.emplace(options.worker_certificates);
  for (const WorkerSpec& spec : options.workers) add(spec);
}

Worker& WorkerRegistry::add(WorkerSpec spec) {
  if (at(spec.text()) != nullptr) {
    throw http::StatusError(
        409, "worker_exists",
        fmt::format("The worker {} is there already. Name each once, or remove it "
                    "and wait for it to go.",
                    spec.text()));
  }
  if (workers_.size() >= kMostWorkers) {
    throw http::StatusError(
        409, "too_many_workers",
        fmt::format("The gateway has its limit of {} workers. Remove one.", kMostWorkers));
  }
  if (spec.role == Role::decode && peer_key_.empty()) peer_key_ = serving::local_peer_key();
  std::unique_ptr<Link> link = link_to(spec);
  return *workers_.emplace_back(
      std::make_shared<Worker>(std::move(link), std::move(spec), options_));
}

std::unique_ptr<Link> WorkerRegistry::link_to(const WorkerSpec& spec) {
  if (spec.grpc) {
    if (!rpc_links_) rpc_links_.emplace(queues_, options_);
    return rpc_links_->make(spec.url);
  }
  if (spec.url.tls && !trust_) trust_.emplace(std::nullopt);
  return make_http_link(queues_.loop, spec.url, trust_);
}

Worker& WorkerRegistry::find(std::string_view id) const {
  const auto found = std::ranges::find(workers_, id, &Worker::id);
  if (found != workers_.end()) return **found;
  throw http::StatusError(
      404, "worker_not_found",
      fmt::format("No worker has the id '{}'. GET /workers lists them.", printable(id)));
}

Worker* WorkerRegistry::at(std::string_view url) const {
  const auto found = std::ranges::find(workers_, url, &Worker::url);
  return found == workers_.end() ? nullptr : found->get();
}

void WorkerRegistry::remove(Worker& worker) {
  worker.intent = Worker::Intent::leave;
  sweep();
}

void WorkerRegistry::renew_policies() {
  policy_ = Policy(options_.policy, std::random_device()());
  prefill_policy_ = Policy(options_.prefill_policy, std::random_device()());
  // The new policy counts its turns from 0.
  for (const WorkerPtr& worker : workers_) worker->last_turn = 0;
}

void WorkerRegistry::sweep() {
  std::erase_if(workers_, [&](const WorkerPtr& worker) {
    if (worker->intent != Worker::Intent::leave) return false;
    if (worker->load > 0 || (worker->claims > 0 && worker->health() == Worker::Health::ready)) {
      sweep_timer_.set(kSweepInterval);
      return false;
    }
    log::info("worker {} is removed", worker->url());
    return true;
  });
}

bool WorkerRegistry::has_ready_worker() const {
  return std::ranges::any_of(workers_,
                             [](const WorkerPtr& worker) { return worker->status() == "ready"; });
}

bool WorkerRegistry::awaits_worker(const std::string& model) const {
  return promised_models.contains(model) &&
         std::ranges::none_of(workers_, [&, now = Clock::now()](const WorkerPtr& worker) {
           return worker->serves(model) && worker->available(now);
         });
}

std::string WorkerRegistry::sole_model_of(std::string_view type) const {
  std::set<std::string> wanted;
  std::set<std::string> others;
  for (const WorkerPtr& worker : workers_) {
    if (worker->intent == Worker::Intent::leave) continue;
    std::set<std::string_view> sources;
    for (const ListedModel& model : worker->models()) {
      if (sources.insert(model.source).second)
        (model.type == type ? wanted : others).insert(model.id);
    }
  }
  for (const auto& [name, first_name] : promised_models) {
    if (!others.contains(first_name)) wanted.insert(first_name);
  }
  return wanted.size() == 1 && !others.empty() ? *wanted.begin() : "";
}

const ListedModel* WorkerRegistry::entry_of(const std::string& model) const {
  for (const WorkerPtr& worker : workers_) {
    const auto found = std::ranges::find(worker->models(), model, &ListedModel::id);
    if (found != worker->models().end()) return &*found;
  }
  return nullptr;
}

// A worker names its models only once it is ready.
bool WorkerRegistry::may_come(const std::string& model) const {
  return has_unready_pods || discovered_models.contains(model) ||
         std::ranges::any_of(workers_, [&](const WorkerPtr& worker) {
           // A supervisor has promised all that its own workers will serve.
           return worker->models().empty() && worker->intent != Worker::Intent::leave &&
                  promised_models.empty();
         });
}

std::string WorkerRegistry::resolve_model(const std::string& name, std::string_view type) const {
  if (name.empty() && promised_models.contains(sole_model)) return sole_model;
  const auto serves_it = [&](const WorkerPtr& worker) { return worker->serves(name); };
  if (!name.empty() &&
      (std::ranges::any_of(workers_, serves_it) || promised_models.contains(name))) {
    return name;
  }
  for (const WorkerPtr& worker : workers_) {
    for (const ListedModel& model : worker->models()) {
      if (api::is_alias(name, model.aliases)) return model.id;
    }
  }
  const auto first = std::ranges::find_if(
      workers_, [](const WorkerPtr& worker) { return !worker->models().empty(); });
  if (first == workers_.end() && promised_models.empty()) throw no_available_worker();
  const std::string& example =
      promised_models.empty() ? (*first)->models().front().id : promised_models.begin()->second;
  if (!name.empty() && may_come(name)) {
    throw http::StatusError(
        503, "no_available_workers",
        fmt::format("No ready worker has the model '{}', but some are not ready. "
                    "Try again shortly, or check the name against /v1/models.",
                    printable(name)),
        1);
  }
  if (!name.empty()) {
    const std::string fitting = sole_model_of(type);
    fail<serving::UnknownModel>("The model '{}' does not exist here. Use '{}', or see /v1/models.",
                                printable(name), printable(fitting.empty() ? example : fitting));
  }
  const auto has_another = [&](const WorkerPtr& worker) {
    return worker->intent != Worker::Intent::leave && !worker->models().empty() &&
           !worker->serves(example);
  };
  const auto is_another = [&](const auto& promise) { return promise.second != example; };
  if (std::ranges::none_of(workers_, has_another) &&
      std::ranges::none_of(promised_models, is_another)) {
    return example;
  }
  throw serving::FieldError(
      "There are several models here. Send a JSON object whose 'model' is one of /v1/models.",
      "model");
}

WorkerRegistry::WorkerPtr WorkerRegistry::choose_by(Policy& policy, const Filter& fits,
                                                    const Affinity& request) {
  const Clock::time_point now = Clock::now();
  std::vector<Candidate*> candidates;
  for (const WorkerPtr& worker : workers_) {
    if (worker->available(now) && fits(*worker)) candidates.push_back(worker.get());
  }
  if (candidates.empty()) return nullptr;
  const Candidate* chosen = candidates[policy.choose(candidates, request)];
  return *std::ranges::find_if(workers_,
                               [&](const WorkerPtr& each) { return each.get() == chosen; });
}

}  // namespace tandem::gateway
