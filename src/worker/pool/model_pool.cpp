#include "worker/pool/model_pool.h"

#include <algorithm>
#include <ctime>

#include "base/byte_size.h"
#include "base/log.h"
#include "json/writer.h"
#include "worker/pool/eviction.h"

namespace tandem::worker {
namespace {

constexpr int kMostOpeners = 4;
constexpr size_t kMostWaiters = 4096;  // This many requests may wait for one model.
// A load that fails may have evicted other models, so it is not retried for every request.
constexpr int kSecondsBeforeRetry = 5;
constexpr http::Clock::duration kRecheckInterval = std::chrono::milliseconds(100);

}  // namespace

ModelPool::Slot::Slot(PoolMember member, std::optional<http::Clock::duration> idle_timeout)
    : named(std::make_shared<api::ServedModel>(std::move(member.model))),
      pinned(member.pinned),
      path(std::move(member.path)),
      need(std::move(member.need)),
      metrics(name()),
      keep_time(idle_timeout) {}

std::string_view ModelPool::Slot::status() const {
  if (loaded) return "loaded";
  if (opening || loading) return "loading";
  return failure ? "failed" : "unloaded";
}

bool ModelPool::Slot::is_wanted() const {
  return pinned || !std::ranges::all_of(waiters, &std::weak_ptr<Ready>::expired);
}

ModelPool::ModelPool(http::EventLoop& loop, const WorkerOptions& options,
                     std::vector<PoolMember> members, const Loaders& loaders,
                     std::function<void()> ready)
    : loop_(loop),
      options_(options),
      loaders_(loaders),
      budget_(options.memory_budget.value_or(loaders.usable_memory)),
      ready_(std::move(ready)),
      recheck_(loop, [this] { advance(); }),
      expiry_(loop, [this] { unload_expired(); }),
      openers_(kMostOpeners, SIZE_MAX) {
  for (PoolMember& member : members) add(std::move(member));
  for (size_t index = 0; index < slots_.size(); ++index) open(index);
}

void ModelPool::add(PoolMember member) {
  offered_.push_back(slots_.size());
  slots_.emplace_back(std::move(member), options_.idle_timeout);
}

void ModelPool::retire(const std::string& name) {
  std::erase_if(offered_,
                [&](size_t index) { return slots_[index].retired = slots_[index].name() == name; });
  expiry_.set({});
}

std::vector<api::OfferedModel> ModelPool::offered() const {
  std::vector<api::OfferedModel> models;
  for (const size_t index : offered_) {
    const Slot& slot = slots_[index];
    api::OfferedModel& model = models.emplace_back(
        api::OfferedModel{slot.hosted ? slot.hosted->served() : slot.named, slot.status()});
    if (!slot.loaded && slot.need.context_within)
      model.expected_context = slot.need.context_within(share_for(slot.need));
    if (!slot.loaded) continue;
    model.model = slot.loaded->backend().model;
    model.memory_bytes = slot.loaded->memory_bytes();
    if (!slot.keep_time || slot.pinned) continue;
    const auto idle = slot.users > 0 ? http::Clock::duration() : http::Clock::now() - slot.last_use;
    model.expires_at = std::time(nullptr) +
                       std::chrono::ceil<std::chrono::seconds>(*slot.keep_time - idle).count();
  }
  return models;
}

api::ModelLease ModelPool::lease(size_t index, std::weak_ptr<Ready> ready) {
  api::ModelLease model = take(offered_[index]);
  if (!model) await(offered_[index], std::move(ready));
  return model;
}

api::ModelLease ModelPool::take(size_t index) {
  Slot& slot = slots_[index];
  if (!slot.loaded || slot.evicting) return nullptr;
  ++slot.users;
  return {&slot.loaded->backend(), [this, &slot](const api::Backend* /*backend*/) {
            loop_.post([this, &slot] {
              slot.last_use = http::Clock::now();
              if (--slot.users == 0) advance();
            });
          }};
}

void ModelPool::await(size_t index, std::weak_ptr<Ready> ready) {
  Slot& slot = slots_[index];
  const bool just_failed =
      http::Clock::now() - slot.failed_at < std::chrono::seconds(kSecondsBeforeRetry);
  if (slot.failure && just_failed) std::rethrow_exception(slot.failure);
  if (slot.waiters.size() >= kMostWaiters) {
    std::erase_if(slot.waiters, [](const auto& waiter) { return waiter.expired(); });
  }
  if (slot.waiters.size() >= kMostWaiters) {
    throw BusyError("Too many requests are waiting for the model to load. Try again shortly.", 1);
  }
  slot.waiters.push_back(std::move(ready));
  if (slot.opening || slot.loading || std::ranges::count(line_, index) > 0) return;
  if (slot.hosted) {
    line_.push_back(index);
    loop_.post([this] { advance(); });
  } else {
    open(index);
  }
}

void ModelPool::open(size_t index) {
  Slot& slot = slots_[index];
  slot.opening = openers_.submit([this, index, &slot] {
    std::shared_ptr<const HostedModel> hosted;
    std::string fault;
    try {
      hosted = std::make_shared<HostedModel>(options_, *slot.named, slot.path);
    } catch (const std::exception& error) {
      fault = error.what();
    }
    loop_.post([this, index, &slot, hosted, fault] {
      slot.opening = false;
      slot.hosted = hosted;
      if (hosted) slot.need = hosted->memory();
      slot.failure = nullptr;
      if (!hosted) give_up(index, fault);
      if (hosted && slot.is_wanted()) line_.push_back(index);
      advance();
    });
  });
}

// Opens a model again, because its tokenizer, settings and size came from files that have been
// replaced.
void ModelPool::reopen(size_t index) {
  slots_[index].loading = false;
  slots_[index].hosted.reset();
  open(index);
  advance();
}

void ModelPool::advance() {
  // At the start, pinned models load in the order of the command line.
  if (ready_ && std::ranges::any_of(slots_, &Slot::opening)) return;
  if (ready_) std::ranges::sort(line_);
  for (Slot& slot : slots_) slot.evicting = false;
  bool blocked = false;
  for (auto next = line_.begin(); next != line_.end();) {
    const Slot& slot = slots_[*next];
    if (slot.loaded && !slot.evicting) serve_waiters(*next);
    const bool done =
        !slot.is_wanted() || (slot.loaded ? !slot.evicting : try_to_load(*next, !blocked));
    blocked |= !done;
    next = done ? line_.erase(next) : next + 1;
  }
  // The pool is not told when a waiting client hangs up, so it has to poll.
  if (blocked) recheck_.set(kRecheckInterval);
  unload_expired();
  if (ready_ && !is_working()) std::exchange(ready_, nullptr)();
}

void ModelPool::keep(size_t index, std::optional<http::Clock::duration> time) {
  slots_[offered_[index]].keep_time = time;
  // The request that says so takes its lease first.
  expiry_.set({});
}

void ModelPool::unload_expired() {
  const http::Clock::time_point now = http::Clock::now();
  http::Clock::duration next = http::Clock::duration::max();
  for (size_t index = 0; index < slots_.size(); ++index) {
    Slot& slot = slots_[index];
    if (slot.users > 0 || slot.is_wanted()) continue;
    if (slot.retired) slot.keep_time.emplace();
    // A time holds for one stay in memory, and not for whichever client loads the model next.
    if (!slot.loaded) slot.keep_time = options_.idle_timeout;
    close_if_unused(index);
    if (!slot.loaded || !slot.keep_time) continue;
    if (const auto left = *slot.keep_time - (now - slot.last_use); left.count() > 0) {
      next = std::min(next, left);
      continue;
    }
    log::info("unloading {}, which is idle", slot.name());
    ++slot.unloads;
    slot.keep_time = options_.idle_timeout;
    // Any later load waits behind this, and so finds the memory free.
    static_cast<void>(loader_.submit([old = std::move(slot.loaded)]() mutable { old.reset(); }));
    close_if_unused(index);
  }
  if (next != http::Clock::duration::max()) expiry_.set(next);
}

// A machine may have dozens of models, and their tokenizers would take gigabytes.
void ModelPool::close_if_unused(size_t index) {
  Slot& slot = slots_[index];
  if (slot.path && !slot.loaded && !slot.loading && std::ranges::count(line_, index) == 0)
    slot.hosted.reset();
}

uint64_t ModelPool::unpinned_bytes() const {
  return budget_ - std::min(budget_, bytes_in_use(/*only_pinned=*/true));
}

// Returns the memory to load a model with. It is more than there is if the model cannot run.
uint64_t ModelPool::share_for(const MemoryNeed& need) const {
  const uint64_t available = unpinned_bytes();
  const uint64_t least = std::min(need.least, std::max(available, need.from_disk));
  if (least > available) return least;
  const uint64_t share =
      least + (need.grows ? (available - least) / std::max<size_t>(offered_.size(), 1) : 0);
  return std::min(available, std::max(share, need.usual));
}

// Returns false if the model has to wait. Only the first in the queue may evict others.
bool ModelPool::try_to_load(size_t index, bool is_first) {
  // Loads run one at a time, since only a loaded model's size is known.
  if (std::ranges::any_of(slots_, &Slot::loading)) return false;
  const MemoryNeed& need = slots_[index].need;
  const uint64_t available = unpinned_bytes();
  const uint64_t bytes = share_for(need);
  if (bytes > available) {
    give_up(index,
            http::StatusError(507, "model_too_large",
                              fmt::format("'{}' needs {} of memory, and the budget of {} has {} "
                                          "beside the pinned models. Raise --memory-budget, or "
                                          "use smaller models.",
                                          slots_[index].name(), format_bytes(bytes),
                                          format_bytes(budget_), format_bytes(available))));
    return true;
  }

  std::vector<ResidentModel> residents;
  for (size_t other = 0; other < slots_.size(); ++other) {
    const Slot& slot = slots_[other];
    if (slot.loaded && !slot.pinned)
      residents.push_back({other, slot.loaded->memory_bytes(),
                           static_cast<uint64_t>(slot.last_use.time_since_epoch().count()),
                           slot.users > 0});
  }
  const uint64_t total = bytes + bytes_in_use(/*only_pinned=*/false);
  const auto evictions = choose_evictions(std::move(residents), total - std::min(total, budget_));
  if (!is_first && !evictions.empty()) return false;
  if (std::ranges::any_of(evictions, [&](size_t other) { return slots_[other].users > 0; })) {
    for (const size_t other : evictions) slots_[other].evicting = true;
    return false;
  }
  load(index, need.grows ? bytes : available, evictions);
  return true;
}

void ModelPool::load(size_t index, uint64_t budget, std::span<const size_t> evictions) {
  Slot& slot = slots_[index];
  std::vector<std::shared_ptr<ModelRunner>> old;
  for (const size_t other : evictions) {
    log::info("unloading {} to make room for {}", slots_[other].name(), slot.name());
    ++slots_[other].unloads;
    old.push_back(std::move(slots_[other].loaded));
  }
  slot.loading = loader_.submit([this, index, &slot, budget, old = std::move(old)]() mutable {
    old.clear();  // This runs off the loop, since destroying an engine waits for the disk.
    if (const auto file = slot.hosted->stamp().changed_file()) {
      log::info("{} has changed, so {} is opened anew", file->string(), slot.name());
      loop_.post([this, index] { reopen(index); });
      return;
    }
    std::shared_ptr<ModelRunner> loaded;
    std::string fault;
    try {
      loaded = slot.hosted->load(loaders_, budget, slot.metrics);
    } catch (const std::exception& error) {
      fault = error.what();
    }
    loop_.post([this, index, &slot, loaded = std::move(loaded), fault]() mutable {
      slot.loading = false;
      slot.loaded = std::move(loaded);
      if (slot.loaded) {
        ++slot.loads;
        slot.failure = nullptr;
        slot.last_use = http::Clock::now();
        serve_waiters(index);
      } else {
        slot.hosted.reset();  // Its files may have changed.
        give_up(index, fault);
      }
      advance();
    });
  });
}

void ModelPool::serve_waiters(size_t index) {
  for (const std::weak_ptr<Ready>& waiter : std::exchange(slots_[index].waiters, {})) {
    if (const auto ready = waiter.lock()) (*ready)(take(index), nullptr);
  }
}

// The status is not 500 or 503, which a gateway would count against the worker and so against its
// other models.
void ModelPool::give_up(size_t index, std::string_view cause) {
  give_up(index, http::StatusError(
                     424, "model_load_failed",
                     fmt::format("'{}' could not be loaded: {}", slots_[index].name(), cause)));
}

void ModelPool::give_up(size_t index, const http::StatusError& refusal) {
  log::warn("{}", refusal.what());
  Slot& slot = slots_[index];
  slot.failure = std::make_exception_ptr(refusal);
  slot.failed_at = http::Clock::now();
  for (const std::weak_ptr<Ready>& waiter : std::exchange(slot.waiters, {})) {
    if (const auto ready = waiter.lock()) (*ready)(nullptr, slot.failure);
  }
}

uint64_t ModelPool::bytes_in_use(bool only_pinned) const {
  uint64_t bytes = 0;
  for (const Slot& slot : slots_) {
    if (slot.loaded && (slot.pinned || !only_pinned)) bytes += slot.loaded->memory_bytes();
  }
  return bytes;
}

bool ModelPool::is_working() const {
  return std::ranges::any_of(slots_, [](const Slot& slot) { return slot.opening || slot.loading; });
}

void ModelPool::unload_idle() {
  for (Slot& slot : slots_) {
    if (slot.users == 0) slot.loaded.reset();
  }
}

bool ModelPool::has_changed(size_t index) const {
  const Slot& slot = slots_[offered_[index]];
  return slot.hosted && slot.hosted->stamp().changed_file();
}

bool ModelPool::stuck() const {
  if (options_.pack->is_lost()) return true;
  return std::ranges::any_of(slots_, [](const Slot& slot) {
    return !slot.retired && slot.loaded && slot.loaded->stuck();
  });
}

std::vector<uint64_t> ModelPool::cached_prefixes(uint64_t publisher) const {
  std::vector<uint64_t> keys;
  for (const Slot& slot : slots_) {
    if (slot.loaded)
      std::ranges::copy(slot.loaded->cached_prefixes(publisher), std::back_inserter(keys));
  }
  return keys;
}

// The JSON has the form of a gateway's, so the console shows a row for each model.
std::string ModelPool::stats() const {
  JsonWriter json;
  json.begin_object().key("workers").begin_list();
  for (const size_t index : offered_) {
    const Slot& slot = slots_[index];
    json.begin_object().key("name").string(slot.name()).key("model").string(slot.name());
    json.key("role").string("regular").key("status").string(slot.loaded ? "ready" : slot.status());
    if (slot.loaded) json.key("stats").raw(slot.loaded->stats());
    json.end_object();
  }
  return json.end_list().end_object().take();
}

serving::MetricsPage ModelPool::gather_metrics() const {
  serving::MetricsPage all({});
  all.gauge("tandem:memory_budget_bytes", "What the models may take together.",
            static_cast<double>(budget_));
  for (const size_t index : offered_) {
    const Slot& slot = slots_[index];
    serving::MetricsPage page = slot.metrics.gather(slot.loaded.get());
    page.gauge("tandem:model_memory_bytes",
               "What a model takes of the budget; 0 if it is unloaded.",
               slot.loaded ? static_cast<double>(slot.loaded->memory_bytes()) : 0);
    page.gauge("tandem:model_waiting_requests", "Requests that wait for a model to load.",
               static_cast<double>(
                   std::ranges::count(slot.waiters, false, &std::weak_ptr<Ready>::expired)));
    page.counter("tandem:model_loads_total", "Times that a model was loaded.", slot.loads);
    page.counter("tandem:model_unloads_total", "Times that it was unloaded.", slot.unloads);
    all.append(page);
  }
  all.counter("tandem:step_pauses_total", "Times that a long step let another model's in.",
              loaders_.threads->times_yielded());
  return all;
}

}  // namespace tandem::worker
